// Package interop tests resilientmcp under real SDKs, servers and proxies. It has
// no API. README.md says how to run it.
package interop
