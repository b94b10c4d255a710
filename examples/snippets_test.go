package examples_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Go block in the manual is a list of statements that may use these names.
var snippetImports = []string{
	"context", "crypto/x509", "errors", "fmt", "log", "log/slog", "net/http", "net/url", "strings", "testing", "time",
	"github.com/cenkalti/backoff/v4",
	"github.com/mark3labs/mcp-go/client",
	"github.com/mark3labs/mcp-go/client/transport",
	"github.com/modelcontextprotocol/go-sdk/auth",
	"github.com/modelcontextprotocol/go-sdk/mcp",
	"github.com/resilientmcp/resilientmcp",
	"github.com/resilientmcp/resilientmcp/otelresilientmcp",
	"github.com/resilientmcp/resilientmcp/resilientmcptest",
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp",
	"golang.org/x/oauth2",
}

const snippetVariables = `var (
	ctx      context.Context
	endpoint string
	logger   *slog.Logger
	roots    *x509.CertPool
	tokens   oauth2.TokenSource
	session  *mcp.ClientSession
	params   *mcp.CallToolParams

	t          *testing.T
	newHandler func() http.Handler
)`

var (
	goBlock = regexp.MustCompile("(?ms)^[ \t]*```go\\b[^\n]*\n(.*?)^[ \t]*```")
	unused  = regexp.MustCompile(`(declared|imported.*) and not used`)
)

// The pages lie outside this module, where the test cache does not look. After
// editing one, run this with -count=1.
func TestManualCompiles(t *testing.T) {
	const readme = "../README.md"
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	checker := newSnippetChecker(t)
	for _, page := range append(pages, readme) {
		text, err := os.ReadFile(page) //nolint:gosec // The pages are the project's own.
		require.NoError(t, err)
		blocks, problems := checker.checkPage(page, string(text))
		assert.Empty(t, problems)
		if page == readme {
			assert.Positive(t, blocks, "the README has no Go block")
		}
	}
}

func TestSnippetChecker(t *testing.T) {
	checker := newSnippetChecker(t)
	for code, want := range map[string]string{
		"client := resilientmcp.NewClient(nil)":                  "",
		"ctx, outcome := resilientmcp.TrackOutcome(ctx)":         "",
		"if err := session.Close(); err != nil { return err }":   "",
		"resilientmcp.Missing()":                                 "undefined",
		"resilientmcp.NewClient(endpoint)":                       "cannot use endpoint",
		"client := http.DefaultClient; client := &http.Client{}": "no new variables",
		"resilientmcp.NewClient(nil))":                           "expected",
	} {
		blocks, problems := checker.checkPage("page.md", "```sh\nls\n```\n\n```go\n"+code+"\n```\n")
		assert.Equal(t, 1, blocks)
		if want == "" {
			assert.Empty(t, problems)
		} else {
			assert.Regexp(t, `page.md:6\b.*`+want, strings.Join(problems, "\n"))
		}
	}
}

// A snippetChecker type-checks against the export data in the build cache.
type snippetChecker struct {
	files    *token.FileSet
	importer types.Importer
}

func newSnippetChecker(t *testing.T) *snippetChecker {
	args := []string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race") // or everything is compiled a second time
	}
	list := exec.CommandContext(t.Context(), "go", append(args, snippetImports...)...) //nolint:gosec // The arguments are constants.
	list.Stderr = t.Output()
	out, err := list.Output()
	require.NoError(t, err)

	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	files := token.NewFileSet()
	return &snippetChecker{files, importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})}
}

func (c *snippetChecker) checkPage(name, text string) (blocks int, problems []string) {
	for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		blocks++
		line := 1 + strings.Count(text[:at[2]], "\n")
		problems = append(problems, c.checkBlock(fmt.Sprintf("//line %s:%d\n%s", name, line, text[at[2]:at[3]]))...)
	}
	return blocks, problems
}

func (c *snippetChecker) checkBlock(code string) (problems []string) {
	// The named result allows both "return" and "return err".
	source := fmt.Sprintf("package snippet\nimport (\"%s\")\n%s\nfunc _() (_ error) {\n%sreturn\n}",
		strings.Join(snippetImports, `"; "`), snippetVariables, code)
	file, err := parser.ParseFile(c.files, "snippet.go", source, parser.SkipObjectResolution)
	if err != nil {
		return []string{err.Error()}
	}
	config := types.Config{Importer: c.importer, GoVersion: "go1.25", Error: func(err error) {
		if !unused.MatchString(err.Error()) {
			problems = append(problems, err.Error())
		}
	}}
	_, _ = config.Check("snippet", c.files, []*ast.File{file}, nil) // config.Error has had each error
	return problems
}
