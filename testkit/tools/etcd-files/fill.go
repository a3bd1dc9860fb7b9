package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

const bytesPerTransaction = 16 << 20

func fill(_ *cobra.Command, args []string) error {
	count, badCount := strconv.Atoi(args[1])
	size, badSize := strconv.Atoi(args[2])
	if err := errors.Join(badCount, badSize); err != nil {
		return err
	}
	db, err := bolt.Open(args[0], 0o600, &bolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: true})
	if err != nil {
		return err
	}
	value := make([]byte, size)
	// One field of protobuf, whose length takes four bytes.
	rest := size - 9
	copy(value, append([]byte("k8s\x00\x1a"), byte(rest)|0x80, byte(rest>>7)|0x80, byte(rest>>14)|0x80, byte(rest>>21)))
	step := 1 + bytesPerTransaction/size
	for first := 0; first < count && err == nil; first += step {
		err = db.Update(func(tx *bolt.Tx) error {
			return putSecrets(tx.Bucket([]byte("key")), first, min(count, first+step), value)
		})
	}
	return errors.Join(err, db.Close())
}

// As in a real cluster, the order of the names is not that of the revisions.
func putSecrets(bucket *bolt.Bucket, first, end int, value []byte) error {
	bucket.FillPercent = 0.9
	for i := first; i < end; i++ {
		revision := int64(i + 2)
		name := fmt.Appendf(nil, "/registry/secrets/namespace-%d/secret-%08x", i%100, uint32(i)*2654435761)
		kv := mvccpb.KeyValue{Key: name, CreateRevision: revision, ModRevision: revision, Version: 1, Value: value}
		message, err := kv.Marshal()
		if err := errors.Join(err, bucket.Put(revisionKey(revision), message)); err != nil {
			return err
		}
	}
	return nil
}
