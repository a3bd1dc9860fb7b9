// Command peer puts k8s.io/apiserver behind the pipe protocol of examples/pipe.rs.
//
//	peer [CONFIG [--compression FILE]]
//
// It has more requests, for the differential test and the benchmarks:
//
//	{"op":"load","data":CONFIG,"offline":true}  replaces the config; offline calls no plugin
//	{"op":"load-compression","data":FILE}       replaces the compression config
//	{"op":"min-size","resource":...}            gives the least size that is compressed, or null
//	{"op":"metrics"}                            gives the page that /metrics would
//	{"op":"time","direction":"read",...}        gives the nanoseconds of one call
//	{"op":"time-list","sizes":[256,...],...}    gives the nanoseconds of reading a list, on one thread;
//	                                            with "values", each size is a position in those
//	{"op":"time-cold","sizes":[256,...],...}    the same under KMS v1, with an empty cache and a slow KMS
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/options/compressionconfig"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/compression"
	"k8s.io/apiserver/pkg/storage/value/encrypt/envelope/kmsv2"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
)

type request struct {
	Op, Resource, Key string
	Data              []byte
	Offline           bool
	Direction, Bare   string
	Millis            int
	Sizes             []int
	Values            [][]byte
}

type reply map[string]any

type peer struct {
	transformers encryptionconfig.StaticTransformers
	compression  *compressionconfig.CompressionConfiguration
	closePlugins context.CancelFunc
}

func main() {
	klog.SetLogger(logr.Discard())
	exitOn(feature.DefaultMutableFeatureGate.Set("KMSv1=true"), 1)
	p := peer{closePlugins: func() {}}
	if len(os.Args) > 1 {
		exitOn(p.load(os.Args[1], false), 2)
	}
	if len(os.Args) == 4 && os.Args[2] == "--compression" {
		exitOn(p.loadCompression(os.Args[3]), 2)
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
	resource := schema.ParseGroupResource(r.Resource)
	transformer, rule := p.transformers.TransformerForResource(resource), p.compression.RuleFor(resource)
	if p.compression != nil {
		transformer = compression.WithCompression(transformer, rule, resource)
	}
	switch r.Op {
	case "read":
		data, stale, err := transformer.TransformFromStorage(context.Background(), r.Data, value.DefaultContext(r.Key))
		return reply{"data": append([]byte{}, data...), "stale": stale}, err
	case "write":
		data, err := transformer.TransformToStorage(context.Background(), r.Data, value.DefaultContext(r.Key))
		return reply{"data": append([]byte{}, data...)}, err
	case "load":
		return reply{}, asFile(r.Data, func(path string) error { return p.load(path, r.Offline) })
	case "load-compression":
		return reply{}, asFile(r.Data, p.loadCompression)
	case "min-size":
		if rule.Algorithm == compression.AlgorithmNone {
			return reply{}, nil
		}
		return reply{"size": rule.MinSize}, nil
	case "metrics":
		page := httptest.NewRecorder()
		legacyregistry.Handler().ServeHTTP(page, httptest.NewRequest("GET", "/metrics", nil))
		return reply{"page": page.Body.String()}, nil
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

func asFile(config []byte, load func(path string) error) error {
	dir, err := os.MkdirTemp("", "peer")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "config")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	return load(path)
}

func (p *peer) loadCompression(path string) (err error) {
	p.compression, err = compressionconfig.LoadCompressionConfig(path)
	return err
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
