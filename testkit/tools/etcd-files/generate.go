package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand"
	"strconv"

	"github.com/spf13/cobra"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// history writes to a database as etcd does. Its values are unencrypted objects.
type history struct {
	random   *rand.Rand
	revision int64
	live     map[string]mvccpb.KeyValue
}

func generate(_ *cobra.Command, args []string) error {
	pageSize, badSize := strconv.Atoi(args[1])
	seed, badSeed := strconv.ParseInt(args[2], 10, 64)
	if err := errors.Join(badSize, badSeed); err != nil {
		return err
	}
	options := &bolt.Options{PageSize: pageSize, NoSync: true, NoFreelistSync: seed%2 == 0}
	db, err := bolt.Open(args[0], 0o600, options)
	if err != nil {
		return err
	}
	h := history{rand.New(rand.NewSource(seed)), 1, map[string]mvccpb.KeyValue{}}
	// The smallest history fits in an inline bucket, and the largest needs several levels of branches.
	writes := []int{1, 30, 600}[seed%3]
	for round := 0; round < 5 && err == nil; round++ {
		err = db.Update(func(tx *bolt.Tx) error { return h.round(tx, writes, round == 2) })
	}
	return errors.Join(err, db.Close())
}

func (h *history) round(tx *bolt.Tx, writes int, compact bool) error {
	var errs []error
	for _, name := range []string{"key", "meta", "alarm", "lease", "authUsers"} {
		_, err := tx.CreateBucketIfNotExists([]byte(name))
		errs = append(errs, err)
	}
	for range writes {
		errs = append(errs, h.write(tx.Bucket([]byte("key")), writes))
		other := tx.Bucket([]byte([]string{"lease", "authUsers"}[h.random.Intn(2)]))
		errs = append(errs, other.Put(fmt.Appendf(nil, "%x", h.random.Int63()), []byte("entry")))
	}
	if compact {
		errs = append(errs, h.compact(tx))
	}
	return errors.Join(errs...)
}

func (h *history) write(bucket *bolt.Bucket, names int) error {
	h.revision++
	name := fmt.Sprintf("/registry/secrets/default/s%d", h.random.Intn(2*names))
	at := revisionKey(h.revision)
	kv, exists := h.live[name]
	if exists && len(h.live) > 1 && h.random.Intn(3) == 0 {
		delete(h.live, name)
		kv, at = mvccpb.KeyValue{Key: kv.Key}, append(at, 't')
	} else {
		if !exists {
			kv = mvccpb.KeyValue{Key: []byte(name), CreateRevision: h.revision}
		}
		kv.ModRevision, kv.Version, kv.Lease = h.revision, kv.Version+1, h.random.Int63n(3)-1
		size := h.random.Intn(1 << h.random.Intn(min(names+4, 16)))
		kv.Value = fmt.Appendf(nil, `{"at":"%d%s"}`, h.revision, bytes.Repeat([]byte("."), size))
		h.live[name] = kv
	}
	value, err := kv.Marshal()
	return errors.Join(err, bucket.Put(at, value))
}

func (h *history) compact(tx *bolt.Tx) error {
	bucket, meta := tx.Bucket([]byte("key")), tx.Bucket([]byte("meta"))
	kept := map[int64]bool{}
	for _, kv := range h.live {
		kept[kv.ModRevision] = true
	}
	var errs []error
	for revision := int64(1); revision <= h.revision; revision++ {
		if at := revisionKey(revision); !kept[revision] {
			errs = append(errs, bucket.Delete(at), bucket.Delete(append(at, 't')))
		}
	}
	for _, name := range []string{"scheduledCompactRev", "finishedCompactRev"} {
		errs = append(errs, meta.Put([]byte(name), revisionKey(h.revision)))
	}
	return errors.Join(errs...)
}

func revisionKey(revision int64) []byte {
	key := append(binary.BigEndian.AppendUint64(nil, uint64(revision)), '_')
	return binary.BigEndian.AppendUint64(key, 0)
}
