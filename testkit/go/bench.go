package main

import (
	"context"
	"crypto/aes"
	"fmt"
	"runtime"
	"syscall"
	"time"

	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/apiserver/pkg/storage/value/encrypt/envelope"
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

// item is one value of a list, as etcd returns it.
type item struct{ key, stored []byte }

// sealList writes one value for each of r.Sizes, under r.Key and a number. With r.Values, each size is
// a position in those.
func sealList(transformer value.Transformer, r request) ([]item, error) {
	items := make([]item, len(r.Sizes))
	for i, size := range r.Sizes {
		key := fmt.Appendf(nil, "%s%05d", r.Key, i)
		var plain []byte
		if r.Values != nil {
			plain = r.Values[size]
		} else {
			plain = make([]byte, size)
		}
		stored, err := transformer.TransformToStorage(context.Background(), plain, value.DefaultContext(key))
		if err != nil {
			return nil, err
		}
		items[i] = item{key, stored}
	}
	return items, nil
}

// openList reads the values one after another and keeps them all, as the API server's list does.
func openList(transformer value.Transformer, items []item) error {
	opened := make([][]byte, len(items))
	for i, item := range items {
		data, _, err := transformer.TransformFromStorage(context.Background(), item.stored, value.DefaultContext(item.key))
		if err != nil {
			return err
		}
		opened[i] = data
	}
	runtime.KeepAlive(opened)
	return nil
}

// measureList repeats a list for r.Millis of CPU time. The garbage collector shares its one thread.
func measureList(transformer value.Transformer, r request) (nanos float64, err error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	items, err := sealList(transformer, r)
	if err != nil {
		return 0, err
	}
	runtime.GC()
	defer runtime.GC()
	lists, start := 0, cpuTime()
	for lists == 0 || cpuTime()-start < time.Duration(r.Millis)*time.Millisecond {
		if err := openList(transformer, items); err != nil {
			return 0, err
		}
		lists++
	}
	return float64(cpuTime()-start) / float64(lists), nil
}

// cpuTime is how long this process has run, in the kernel too.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	exitOn(syscall.Getrusage(syscall.RUSAGE_SELF, &usage), 1)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measureCold reads one list through a KMS v1 service whose Decrypt takes r.Millis.
func measureCold(r request) (nanos float64, err error) {
	service := slowKMS(time.Duration(r.Millis) * time.Millisecond)
	cold := func() value.Transformer {
		return envelope.NewEnvelopeTransformer(service, 1000, aestransformer.NewGCMTransformer)
	}
	items, err := sealList(cold(), r)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = openList(cold(), items)
	return float64(time.Since(start).Nanoseconds()), err
}

// slowKMS "wraps" a key as itself, and takes this long to give it back.
type slowKMS time.Duration

func (slowKMS) Encrypt(key []byte) ([]byte, error) { return key, nil }

func (delay slowKMS) Decrypt(wrapped []byte) ([]byte, error) {
	time.Sleep(time.Duration(delay))
	return wrapped, nil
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
