package main

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"

	"github.com/spf13/cobra"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

type contents struct {
	// Live has each key that is not deleted.
	Live map[string]mvccpb.KeyValue `json:"live"`
	// Puts counts the values in the bucket "key", live or not.
	Puts     int   `json:"puts"`
	Revision int64 `json:"revision"`
	// Buckets has the other buckets, with keys and values in hex.
	Buckets map[string]map[string]string `json:"buckets"`
}

func dump(_ *cobra.Command, args []string) error {
	db, err := bolt.Open(args[0], 0o400, &bolt.Options{ReadOnly: true, PreLoadFreelist: true})
	if err != nil {
		return err
	}
	c := contents{Live: map[string]mvccpb.KeyValue{}, Buckets: map[string]map[string]string{}}
	if err := errors.Join(db.View(c.read), db.Close()); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(c)
}

func (c *contents) read(tx *bolt.Tx) error {
	var faults []error
	for fault := range tx.Check() {
		faults = append(faults, fault)
	}
	if compacted := tx.Bucket([]byte("meta")).Get([]byte("finishedCompactRev")); compacted != nil {
		c.Revision = int64(binary.BigEndian.Uint64(compacted))
	}
	return errors.Join(append(faults, tx.ForEach(c.readBucket))...)
}

func (c *contents) readBucket(name []byte, bucket *bolt.Bucket) error {
	if string(name) == "key" {
		return bucket.ForEach(c.readRevision)
	}
	entries := map[string]string{}
	c.Buckets[string(name)] = entries
	return bucket.ForEach(func(key, value []byte) error {
		entries[hex.EncodeToString(key)] = hex.EncodeToString(value)
		return nil
	})
}

func (c *contents) readRevision(at, value []byte) error {
	var kv mvccpb.KeyValue
	err := kv.Unmarshal(value)
	c.Revision = max(c.Revision, int64(binary.BigEndian.Uint64(at)))
	if len(at) == 18 {
		delete(c.Live, string(kv.Key))
	} else {
		c.Live[string(kv.Key)] = kv
		c.Puts++
	}
	return err
}
