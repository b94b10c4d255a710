package upstream

import (
	"context"
	"io"
	"log/slog"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/redact"
)

// A LogFormat says how a log record is written.
type LogFormat string

// The formats of the logs.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// NewLogger returns a logger of warnings, or of everything if verbose. It
// leaves out secrets, and the query and userinfo of any URL.
func NewLogger(w io.Writer, format LogFormat, verbose bool, secrets ...string) *slog.Logger {
	redactor := redact.New(secrets)
	options := &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if kind := a.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
				return a
			}
			return slog.String(a.Key, flagNames.Replace(redactor.Replace(redact.URLs(a.Value.String()))))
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
