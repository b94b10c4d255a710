// Package login owns the command's OAuth logins: making one, keeping it in a
// store that several processes share, and putting its token on requests.
package login
