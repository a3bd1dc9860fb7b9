// Command plugin is a KMS plugin on grpc-go, for tests. It protects nothing: its keys are public.
//
//	plugin [-api v1|v2] [-key-id-file FILE] SOCKET
//
// It wraps as testkit/tools/kms_plugin.py does, so each unwraps what the other wrapped.
package main

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"k8s.io/kms/apis/v1beta1"
	"k8s.io/kms/pkg/service"
)

func main() {
	api := flag.String("api", "v2", "the API to serve")
	keyIDFile := flag.String("key-id-file", "", "holds the current v2 key ID, and is read on every call")
	flag.Parse()
	socket := flag.Arg(0)
	if !strings.HasPrefix(socket, "@") {
		// An earlier plugin, dead or hung, may have left its file.
		os.Remove(socket)
	}
	go announce(socket)
	if *api == "v1" {
		log.Fatal(serveV1(socket))
	}
	log.Fatal(service.NewGRPCService(socket, time.Minute, v2{*keyIDFile}).ListenAndServe())
}

func announce(socket string) {
	for {
		if connection, err := net.Dial("unix", socket); err == nil {
			connection.Close()
			fmt.Println("listening on", socket)
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// kek puts a random nonce in front of what it seals.
func kek(keyID string) cipher.AEAD {
	key := sha256.Sum256([]byte(keyID))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		log.Fatal(err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		log.Fatal(err)
	}
	return aead
}

type v2 struct{ keyIDFile string }

func (p v2) keyID() string {
	if id, _ := os.ReadFile(p.keyIDFile); len(id) > 0 {
		return string(id)
	}
	return "kek-1"
}

func (p v2) Status(context.Context) (*service.StatusResponse, error) {
	return &service.StatusResponse{Version: "v2", Healthz: "ok", KeyID: p.keyID()}, nil
}

func (p v2) Encrypt(_ context.Context, _ string, seed []byte) (*service.EncryptResponse, error) {
	id := p.keyID()
	return &service.EncryptResponse{KeyID: id, Ciphertext: kek(id).Seal(nil, nil, seed, nil)}, nil
}

func (v2) Decrypt(_ context.Context, _ string, request *service.DecryptRequest) ([]byte, error) {
	return kek(request.KeyID).Open(nil, nil, request.Ciphertext, nil)
}

// k8s.io/kms has the messages of v1, but no server for it.
type v1 struct {
	v1beta1.UnimplementedKeyManagementServiceServer
}

func serveV1(socket string) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	v1beta1.RegisterKeyManagementServiceServer(server, v1{})
	return server.Serve(listener)
}

func (v1) Version(context.Context, *v1beta1.VersionRequest) (*v1beta1.VersionResponse, error) {
	return &v1beta1.VersionResponse{Version: "v1beta1"}, nil
}

func (v1) Encrypt(_ context.Context, request *v1beta1.EncryptRequest) (*v1beta1.EncryptResponse, error) {
	return &v1beta1.EncryptResponse{Cipher: kek("v1").Seal(nil, nil, request.Plain, nil)}, nil
}

func (v1) Decrypt(_ context.Context, request *v1beta1.DecryptRequest) (*v1beta1.DecryptResponse, error) {
	plain, err := kek("v1").Open(nil, nil, request.Cipher, nil)
	return &v1beta1.DecryptResponse{Plain: plain}, err
}
