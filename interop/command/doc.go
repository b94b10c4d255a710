// Package command tests the resilientmcp command's stdio and proxy under real
// clients, and measures what they cost. interop/run runs it.
package command
