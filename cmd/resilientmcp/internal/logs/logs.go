// Package logs owns what the command writes on standard error and in its log files, and keeps secrets out of it.
package logs

import (
	"context"
	"io"
	"log/slog"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// A Format says how a log record is written.
type Format string

// The formats of the logs.
const (
	Text Format = "text"
	JSON Format = "json"
)

// New returns a logger of warnings, or of everything if verbose. It
// leaves out secrets, and the query and userinfo of any URL.
func New(w io.Writer, format Format, verbose bool, secrets ...string) *slog.Logger {
	options := &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if kind := a.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
				return a
			}
			return slog.String(a.Key, redact.Secrets(secrets).Redact(redact.URLs(a.Value.String())))
		},
	}
	if verbose {
		options.Level = slog.LevelDebug
	}
	if format == JSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// TransportOptions returns the options that have the library log to logger.
func TransportOptions(logger *slog.Logger, verbose bool) []resilientmcp.Option {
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
