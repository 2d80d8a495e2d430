// Prints the greeting of a host's port 7002, with Go's own resolver.
package main

import (
	"io"
	"net"
	"os"
)

func main() {
	connection, err := net.Dial("tcp", os.Args[1]+":7002")
	if err == nil {
		_, err = io.CopyN(os.Stdout, connection, 6)
	}
	if err != nil {
		os.Exit(1)
	}
}
