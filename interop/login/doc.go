// Package login holds the tests that run the built command's login, logout and
// check against real servers. They need the build tag realparts; interop/run runs them.
package login
