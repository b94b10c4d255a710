//go:build realparts

package login

import (
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

var (
	formAction  = regexp.MustCompile(`<form[^>]* action="([^"]*)"`)
	hiddenInput = regexp.MustCompile(`<input type="hidden" name="([^"]*)" value="([^"]*)"`)
)

// browse does the user's part: it opens page, signs in and approves on each form
// that comes, and returns the text of the last page.
func browse(page string) (string, error) {
	jar, _ := cookiejar.New(nil) // cannot fail
	browser := &http.Client{Jar: jar, Timeout: parts.Patience}
	resp, err := browser.Get(strings.TrimSpace(page)) //nolint:gosec // It is a page of the test's own provider.
	for range 10 {
		if err != nil {
			return "", err
		}
		body, _ := io.ReadAll(resp.Body) // a cut page fails what follows
		resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return "", fmt.Errorf("%s answered %s: %s", resp.Request.URL.Path, resp.Status, body)
		}
		action := formAction.FindSubmatch(body)
		if action == nil {
			return string(body), nil
		}
		form := url.Values{"login": {"ann"}, "password": {"any"}}
		for _, input := range hiddenInput.FindAllStringSubmatch(string(body), -1) {
			form.Set(input[1], html.UnescapeString(input[2]))
		}
		target, _ := resp.Request.URL.Parse(html.UnescapeString(string(action[1])))
		resp, err = browser.PostForm(target.String(), form)
	}
	return "", errors.New("the forms have no end")
}
