// The etcd server, at the version that go.mod names. Its own module cannot be given to
// `go install`, because its go.mod has replace directives.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
