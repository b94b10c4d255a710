// Package command tests the resilientmcp command's stdio, proxy and check with real
// clients and servers, and measures what they cost. interop/run runs it.
package command
