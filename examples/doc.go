// Package examples shows resilientmcp at work, one topic a file. Each example runs
// against a server on loopback, and go test checks its output.
package examples
