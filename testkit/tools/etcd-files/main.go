// Does with etcd's own libraries what the tests cannot do with etcdctl.
//
//	etcd-files snapshot ...                    etcdutl's command of that name
//	etcd-files generate FILE PAGE_SIZE SEED    makes a database with a random history
//	etcd-files fill FILE COUNT SIZE            adds unencrypted Secrets to a database that has no keys
//	etcd-files dump FILE                       checks a database, and prints it as JSON
//	etcd-files sync URL KEY VALUE              takes its endpoints from the member list, and then puts
package main

import (
	"os"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/etcdutl/v3/etcdutl"
)

func main() {
	root := &cobra.Command{Use: "etcd-files", SilenceUsage: true}
	root.PersistentFlags().StringVarP(&etcdutl.OutputFormat, "write-out", "w", "simple", "the output's format")
	root.AddCommand(
		etcdutl.NewSnapshotCommand(),
		&cobra.Command{Use: "generate", Args: cobra.ExactArgs(3), RunE: generate},
		&cobra.Command{Use: "fill", Args: cobra.ExactArgs(3), RunE: fill},
		&cobra.Command{Use: "dump", Args: cobra.ExactArgs(1), RunE: dump},
		&cobra.Command{Use: "sync", Args: cobra.ExactArgs(3), RunE: putAfterSync},
	)
	if root.Execute() != nil {
		os.Exit(1)
	}
}
