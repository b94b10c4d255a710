package login

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
)

// A Summary describes a stored login, without its secrets.
type Summary struct {
	Server   string // ends in "?..." if the login is for a URL with a query
	Account  string
	Resource string // if --resource was given
	ClientID string
	Issuer   string
	Scopes   string
	State    string
}

// List returns the stored logins, and the directory that has them. An error names
// the files that cannot be read, and comes with the logins in all the others.
func List() (logins []Summary, dir string, err error) {
	dir, err = storeDirectory()
	if err != nil {
		return nil, "", err
	}
	var unreadable []error
	for _, f := range listFiles(dir, "") {
		r, err := f.load()
		unreadable = append(unreadable, err)
		if r != nil {
			logins = append(logins, r.summary())
		}
	}
	slices.SortStableFunc(logins, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Account, b.Account), cmp.Compare(a.Resource, b.Resource))
	})
	return logins, dir, errors.Join(unreadable...)
}

func (r *record) summary() Summary {
	s := Summary{
		Server:   withoutKeys(r.Server),
		Account:  printable(r.Account),
		Resource: withoutKeys(r.Settings.Resource),
		ClientID: printable(r.ClientID),
		Issuer:   withoutKeys(r.Issuer),
		Scopes:   printable(strings.Join(r.Scopes, " ")),
	}
	if r.Query != "" {
		s.Server += "?..."
	}
	switch {
	case r.renewable():
		s.State = "renews"
	case r.ended():
		s.State = "ended"
	case r.RenewAt.IsZero():
		s.State = "no stated end"
	default:
		s.State = "ends " + cmp.Or(r.ExpiresAt, r.RenewAt).Local().Format("2006-01-02 15:04")
	}
	return s
}

// withoutKeys returns a stored URL without the segments of its path that may be keys.
func withoutKeys(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err == nil {
		rawURL = urls.WithoutKeysOf(u, rawURL)
	}
	return printable(rawURL)
}
