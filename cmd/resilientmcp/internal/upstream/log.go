package upstream

import (
	"context"
	"io"
	"log/slog"
	"net/url"
	"regexp"
	"strings"

	"github.com/resilientmcp/resilientmcp"
)

// A LogFormat says how a log record is written.
type LogFormat string

// The formats of the logs.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// minSecretSize is the size under which a string occurs in any text, and is not redacted.
const minSecretSize = 8

// NewLogger returns a logger of warnings, or of everything if verbose. It
// leaves out secrets, and the query and userinfo of any URL.
func NewLogger(w io.Writer, format LogFormat, verbose bool, secrets ...string) *slog.Logger {
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minSecretSize {
			pairs = append(pairs, secret, "[redacted]")
		}
	}
	replacer := strings.NewReplacer(pairs...)
	options := &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if kind := a.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
				return a
			}
			return slog.String(a.Key, flagNames.Replace(replacer.Replace(RedactURLs(a.Value.String()))))
		},
	}
	if verbose {
		options.Level = slog.LevelDebug
	}
	if format == LogJSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

var urlInText = regexp.MustCompile(`(?i)(https?://)(?:[^\s"/?#]*@)?([^\s"?#]*)(?:[?#](?:\\"|[^\s"])*)?`)

// RedactURLs returns text without the userinfo, query and fragment of the URLs in it.
func RedactURLs(text string) string {
	return urlInText.ReplaceAllString(text, "$1$2")
}

func querySecrets(u *url.URL) []string {
	secrets := []string{u.RawQuery}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	return secrets
}

func logOptions(logger *slog.Logger, verbose bool) []resilientmcp.Option {
	options := []resilientmcp.Option{resilientmcp.WithLogger(logger)}
	if !verbose {
		return options
	}
	return append(options, resilientmcp.WithRequestObserver(func(ctx context.Context, r resilientmcp.Report) {
		attrs := []slog.Attr{slog.String("server", r.Server), slog.String("method", r.Method)}
		if r.Tool != "" {
			attrs = append(attrs, slog.String("tool", r.Tool))
		}
		attrs = append(attrs,
			slog.String("ending", string(r.Ending)),
			slog.Int("status", r.StatusCode),
			slog.Int("attempts", r.Attempts),
			slog.Duration("duration", r.Duration),
		)
		if r.RequestID != "" {
			attrs = append(attrs, slog.String("request_id", r.RequestID))
		}
		logger.LogAttrs(ctx, slog.LevelDebug, "resilientmcp: request", attrs...)
	}))
}
