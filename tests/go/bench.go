package main

import (
	"context"
	"crypto/aes"
	"fmt"
	"runtime"
	"time"

	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/apiserver/pkg/storage/value/encrypt/envelope/kmsv2"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"
	kms "k8s.io/kms/pkg/service"
)

// measure repeats one call for r.Millis. Direction "read" seals r.Data first; "open" takes it as stored.
func measure(transformer value.Transformer, r request) (nanos float64, err error) {
	if r.Bare != "" {
		if transformer, err = bare(r.Bare); err != nil {
			return 0, err
		}
	}
	ctx, data := context.Background(), r.Data
	var key value.Context = value.DefaultContext(r.Key)
	if r.Direction == "read" {
		if data, err = transformer.TransformToStorage(ctx, data, key); err != nil {
			return 0, err
		}
	}
	// Collect now, so that the other side is not timed against our leftovers.
	defer runtime.GC()
	batch, calls, start := 1+100_000/(len(data)+1000), 0, time.Now()
	for time.Since(start) < time.Duration(r.Millis)*time.Millisecond {
		for range batch {
			if r.Direction == "write" {
				_, err = transformer.TransformToStorage(ctx, data, key)
			} else {
				_, _, err = transformer.TransformFromStorage(ctx, data, key)
			}
			if err != nil {
				return 0, err
			}
		}
		calls += batch
	}
	return float64(time.Since(start).Nanoseconds()) / float64(calls), nil
}

// bare gives a provider's own transformer, with no prefix, chain or config around it.
func bare(provider string) (value.Transformer, error) {
	var key [32]byte
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	switch provider {
	case "aescbc":
		return aestransformer.NewCBCTransformer(block), nil
	case "aesgcm":
		return aestransformer.NewGCMTransformer(block)
	case "secretbox":
		return secretbox.NewSecretboxTransformer(key), nil
	case "kmsv2":
		sealer, object, cacheKey, err := kmsv2.GenerateTransformer(context.Background(), "uid", localKMS{}, true)
		if err != nil {
			return nil, err
		}
		state := kmsv2.State{
			Transformer:                           sealer,
			EncryptedObjectKeyID:                  object.KeyID,
			EncryptedObjectEncryptedDEKSource:     object.EncryptedDEKSource,
			EncryptedObjectEncryptedDEKSourceType: object.EncryptedDEKSourceType,
			ExpirationTimestamp:                   time.Now().Add(time.Hour),
			CacheKey:                              cacheKey,
		}
		return kmsv2.NewEnvelopeTransformer(localKMS{}, "kms", func() (kmsv2.State, error) { return state, nil }, "peer"), nil
	}
	return nil, fmt.Errorf("unknown provider %q", provider)
}

// localKMS "wraps" a seed by padding it to the length that AES-GCM would give it.
type localKMS struct{}

const padding = 28

func newLocalKMS(context.Context, string, string, time.Duration) (kms.Service, error) {
	return localKMS{}, nil
}

func (localKMS) Status(context.Context) (*kms.StatusResponse, error) {
	return &kms.StatusResponse{Version: "v2", Healthz: "ok", KeyID: "kek-1"}, nil
}

func (localKMS) Encrypt(_ context.Context, _ string, seed []byte) (*kms.EncryptResponse, error) {
	return &kms.EncryptResponse{KeyID: "kek-1", Ciphertext: append(make([]byte, padding), seed...)}, nil
}

func (localKMS) Decrypt(_ context.Context, _ string, r *kms.DecryptRequest) ([]byte, error) {
	return r.Ciphertext[padding:], nil
}
