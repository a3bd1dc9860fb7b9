// Command peer puts k8s.io/apiserver behind the pipe protocol of examples/pipe.rs.
//
//	peer [CONFIG]
//
// It has more requests, for the differential test and the benchmarks:
//
//	{"op":"load","data":CONFIG,"offline":true}  replaces the config; offline calls no plugin
//	{"op":"time","direction":"read",...}        gives the nanoseconds of one call
//	{"op":"time-list","sizes":[256,...],...}    gives the nanoseconds of reading a list, on one thread
//	{"op":"time-cold","sizes":[256,...],...}    the same under KMS v1, with an empty cache and a slow KMS
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/envelope/kmsv2"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
)

type request struct {
	Op, Resource, Key string
	Data              []byte
	Offline           bool
	Direction, Bare   string
	Millis            int
	Sizes             []int
}

type reply map[string]any

type peer struct {
	transformers encryptionconfig.StaticTransformers
	closePlugins context.CancelFunc
}

func main() {
	klog.SetLogger(logr.Discard())
	exitOn(feature.DefaultMutableFeatureGate.Set("KMSv1=true"), 1)
	p := peer{closePlugins: func() {}}
	if len(os.Args) > 1 {
		exitOn(p.load(os.Args[1], false), 2)
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		err := in.Decode(&r)
		if err == io.EOF {
			return
		}
		exitOn(err, 1)
		answer, err := p.answer(r)
		if err != nil {
			answer = reply{"error": err.Error()}
		}
		exitOn(out.Encode(answer), 1)
	}
}

func exitOn(err error, status int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(status)
	}
}

func (p *peer) answer(r request) (answer reply, err error) {
	// The library panics on an aescbc value that is only an IV.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	transformer := p.transformers.TransformerForResource(schema.ParseGroupResource(r.Resource))
	switch r.Op {
	case "read":
		data, stale, err := transformer.TransformFromStorage(context.Background(), r.Data, value.DefaultContext(r.Key))
		return reply{"data": append([]byte{}, data...), "stale": stale}, err
	case "write":
		data, err := transformer.TransformToStorage(context.Background(), r.Data, value.DefaultContext(r.Key))
		return reply{"data": append([]byte{}, data...)}, err
	case "load":
		return reply{}, p.loadBytes(r.Data, r.Offline)
	case "time":
		nanos, err := measure(transformer, r)
		return reply{"nanos": nanos}, err
	case "time-list":
		nanos, err := measureList(transformer, r)
		return reply{"nanos": nanos}, err
	case "time-cold":
		nanos, err := measureCold(r)
		return reply{"nanos": nanos}, err
	}
	return nil, errors.New("unknown op")
}

func (p *peer) loadBytes(config []byte, offline bool) error {
	dir, err := os.MkdirTemp("", "peer")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "config")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	return p.load(path, offline)
}

func (p *peer) load(path string, offline bool) error {
	p.closePlugins()
	ctx, cancel := context.WithCancel(context.Background())
	p.closePlugins = cancel
	encryptionconfig.EnvelopeKMSv2ServiceFactory = kmsv2.NewGRPCService
	if offline {
		// With its context over, a v1 client closes without a call.
		cancel()
		encryptionconfig.EnvelopeKMSv2ServiceFactory = newLocalKMS
	}
	config, err := encryptionconfig.LoadEncryptionConfig(ctx, path, false, "peer")
	if err != nil {
		return err
	}
	p.transformers = config.Transformers
	return nil
}
