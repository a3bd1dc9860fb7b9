package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// putAfterSync does what a client with AutoSyncInterval does, and prints the endpoints that it then has.
func putAfterSync(_ *cobra.Command, args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := clientv3.New(clientv3.Config{Endpoints: args[:1]})
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Sync(ctx); err != nil {
		return err
	}
	fmt.Println(strings.Join(slices.Compact(client.Endpoints()), ","))
	_, err = client.Put(ctx, args[1], args[2])
	return err
}
