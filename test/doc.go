// Package test holds the tests of resilientmcp's public API. Most put a Transport
// before the fault-injecting server of internal/mcptest, on a network in memory
// and under the fake clock of testing/synctest.
package test
