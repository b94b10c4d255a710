// Package packages installs what packaging/build has made, with the real installers, and
// runs it as a host would. Its tests need the build tag realparts; packaging/check runs them.
package packages
