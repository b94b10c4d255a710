package check

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// A Report says what a server does. What the check did not get to is left empty.
type Report struct {
	URL    string `json:"url"`
	Usable bool   `json:"usable"` // a client can work, if only through the transport

	Server            string   `json:"server,omitempty"`
	Transport         string   `json:"transport,omitempty"` // unless it is Streamable HTTP
	ProtocolVersion   string   `json:"protocolVersion,omitempty"`
	SupportedVersions []string `json:"supportedVersions,omitempty"`
	Sessions          *bool    `json:"sessions,omitempty"`
	Replies           string   `json:"replies,omitempty"`
	Get               string   `json:"get,omitempty"`
	UnknownSession    string   `json:"unknownSession,omitempty"`
	Redirects         []string `json:"redirects"`
	Affinity          string   `json:"affinity,omitempty"`
	Login             string   `json:"login,omitempty"`
	Tools             *int     `json:"tools,omitempty"`
	LatencyMS         float64  `json:"latencyMs,omitempty"`

	Problems []Problem `json:"problems"`

	// Log is the file to which stdio logs for this server.
	Log          string   `json:"log,omitempty"`
	LastWarnings []string `json:"lastWarnings,omitempty"`
}

// WriteJSON writes r as one JSON object.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// WriteText writes r for a person to read.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, row := range r.rows() {
		if row.value != "" {
			fmt.Fprintf(&text, "%-18s%s\n", row.label, row.value)
		}
	}
	if len(r.LastWarnings) > 0 {
		fmt.Fprintf(&text, "\nThe last warnings of stdio:\n  %s\n", strings.Join(r.LastWarnings, "\n  "))
	}
	for _, p := range r.Problems {
		fmt.Fprintf(&text, "\nProblem: %s.\n  %s\n", p.What, p.Advice)
		if p.Flag != "" {
			fmt.Fprintf(&text, "  Flag: %s\n", p.Flag)
		}
		if p.Option != "" {
			fmt.Fprintf(&text, "  In Go: %s\n", p.Option)
		}
	}
	if len(r.Problems) == 0 {
		text.WriteString("\nNo problem was found.\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

type row struct{ label, value string }

func (r *Report) rows() []row {
	var sessions, tools, latency string
	unknownSession, affinity := r.UnknownSession, r.Affinity
	redirects := strings.Join(r.Redirects, "; ")
	if r.Sessions != nil {
		sessions = "yes"
		if !*r.Sessions {
			sessions, unknownSession, affinity = "no", "does not apply", "not needed"
		}
		if redirects == "" {
			redirects = "none"
		}
	}
	if r.Tools != nil {
		tools = fmt.Sprint(*r.Tools)
	}
	if r.LatencyMS > 0 {
		latency = fmt.Sprintf("%.1f ms", r.LatencyMS)
	}
	return []row{
		{"URL", r.URL},
		{"Server", r.Server},
		{"Transport", r.Transport},
		{"Protocol version", r.ProtocolVersion},
		{"Supports", strings.Join(r.SupportedVersions, ", ")},
		{"Sessions", sessions},
		{"Replies", r.Replies},
		{"GET", r.Get},
		{"Unknown session", unknownSession},
		{"Redirects", redirects},
		{"Affinity", affinity},
		{"Login", r.Login},
		{"Tools", tools},
		{"Latency", latency},
		{"Log of stdio", r.Log},
	}
}
