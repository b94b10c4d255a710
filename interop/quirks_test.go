//go:build !oldsdks

package interop

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A quirk is one way in which a reply is odd, and yet works under at least one SDK.
type quirk struct {
	name   string
	apply  func(*reply)
	format format // the bodies that can have it
	method string // the only one whose replies can have it, or empty for any
}

type format int

const (
	anyFormat format = iota
	jsonOnly
	streamOnly
)

func (q quirk) inJSON() quirk          { q.format = jsonOnly; return q }
func (q quirk) inStream() quirk        { q.format = streamOnly; return q }
func (q quirk) to(method string) quirk { q.method = method; return q }

func (q quirk) fits(method string, stream bool) bool {
	if q.method != "" && q.method != method {
		return false
	}
	return q.format == anyFormat || stream == (q.format == streamOnly)
}

// refusal is the message of the server's own JSON-RPC errors.
const refusal = "the tool says no"

const (
	serverError = `{"code":-32050,"message":"` + refusal + `"}`
	progress    = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"` + callKey + `","progress":1}}`
)

// aspects holds the quirks, in groups of which a reply has at most one each. They
// are applied in this order.
var aspects = [][]quirk{
	{ // the answer
		errorUnder(http.StatusOK, serverError),
		errorUnder(http.StatusOK, `{"message":"`+refusal+`"}`),
		errorUnder(http.StatusOK, `{"Code":-32050,"Message":"`+refusal+`"}`),
		errorUnder(http.StatusOK, `{"data":[null],"message":"`+refusal+`","code":0,"stack":"at main"}`),
		errorUnder(http.StatusOK, `{"code":-32603,"message":"browser session expired: `+refusal+`"}`).to("tools/call"),
		errorUnder(http.StatusBadRequest, serverError).inJSON().to("tools/call"),
		errorUnder(http.StatusForbidden, serverError).inJSON().to("tools/call"),
		errorUnder(http.StatusNotFound, serverError).inJSON().to("tools/call"),
		errorUnder(http.StatusUnprocessableEntity, serverError).inJSON().to("tools/call"),
		status(http.StatusCreated),
		status(http.StatusAccepted),
		status(http.StatusNonAuthoritativeInfo),
		status(http.StatusPartialContent),
		status(299),
		without("result").to("ping"),
		value("result", "null").to("ping"),
		value("result", `"pong"`).to("ping"),
		value("result", "true").to("ping"),
	},
	{ // the id
		value("id", "$id.0"),
		value("id", "$ide0"),
		value("id", `"$id"`),
	},
	{ // the version
		without("jsonrpc"),
		value("jsonrpc", `"1.0"`),
		value("jsonrpc", "null"),
		value("jsonrpc", `"2\u002e0"`),
	},
	{ // one more member
		last("method", `"$method"`),
		first("method", `"$method"`),
		last("method", "null").to("tools/call"), // a notification would have two methods
		last("method", `""`),
		last("method", "5"),
		last("Method", `"POST"`),
		last("params", `{"id":99,"method":"x"}`),
		last("error", "null"),
		first("result", "null"),
		first("result", "$decoy"),
		last("Result", "$decoy"),
		last("Error", `"none"`),
		last("id", "$id"),
		last("", `""`),
		last("took", "-1.5E+400"),
		last("note", `"\"}\\\ud800 \u0000 \/"`),
		last("note", "\"caf\xe9 \u2028 \x7f\""),
		first("trace", `[{"error":{"code":1},"id":99,"result":[[],{}]}]`),
		{name: "a long first member", apply: func(r *reply) { r.prepend("padding", `"`+strings.Repeat("x", 70_000)+`"`) }},
	},
	{ // the order of keys
		{name: "reversed keys", apply: func(r *reply) { slices.Reverse(r.members) }},
		{name: "first key last", apply: func(r *reply) { r.members = append(r.members[1:], r.members[0]) }},
		first("id", "99"), // in another order, the result would be another request's
	},
	{ // the spelling of keys
		spelling("upper", strings.ToUpper),
		spelling("title", func(key string) string { return strings.ToUpper(key[:1]) + key[1:] }),
		spelling("escaped", func(key string) string { return fmt.Sprintf(`\u%04x%s`, key[0], key[1:]) }),
		spelling("camel", strings.NewReplacer("jsonrpc", "jsonRpc").Replace),
		spelling("Go's", strings.NewReplacer("id", "ID").Replace),
		last("ID", `"row-17"`), // in another spelling, the result would be another request's
	},
	{ // white space in the message
		space(" "), space("\t"), space("\n  "), space("\n\n"), space("\r").inJSON(),
	},
	{ // what comes before
		before(" \r\n\t").inJSON(),
		before(strings.Repeat(" ", 5000)).inJSON(),
		before("\n\n\n").inStream(),
		before(": comment\n\n").inStream(),
		before("\ufeff: comment\n\n").inStream(),
		before("<!-- a proxy's banner -->\n\n").inStream(),
		before("{\"status\":\"accepted\"}\n\n").inStream(),
		before("id: 0\ndata:\n\n").inStream(),
		before("id: 0\nretry: 10\n\n").inStream(),
		before("event: ping\n\n").inStream(),
		before("event: ping\ndata: {}\n\n").inStream(),
		before("event: endpoint\ndata: /messages\n\n").inStream(),
		before("event: error\ndata: {\"error\":{\"code\":1,\"message\":\"a warning\"}}\n\n").inStream(),
		before("data: keep-alive\n\n").inStream(),
		before("data: null\n\n").inStream(),
		before("data: []\n\n").inStream(),
		before("data: {\"jsonrpc\":\n\n").inStream(),
		before("data: {\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32700,\"message\":\"Parse error\"}}\n\n").inStream(),
		before("data: " + progress + "\n\n").inStream(),
		before("event: progress\ndata: " + progress + "\n\n").inStream(),
		before("data: " + strings.Replace(progress, `"jsonrpc":"2.0",`, "", 1) + "\n\n").inStream(),
		before("data: " + strings.Replace(progress, `"method"`, `"id":null,"method"`, 1) + "\n\n").inStream(),
		before("data: " + strings.Replace(progress, `"method"`, `"Method"`, 1) + "\n\n").inStream(),
		before("data: {\"jsonrpc\":\"2.0\",\"id\":$id,\"method\":\"ping\"}\n\n").inStream().to("tools/call"),
	},
	{ // what comes after
		after("\n").inJSON(),
		after("\x00").inJSON(),
		after("}").inJSON(),
		after("\n<!-- served in 3 ms -->").inJSON(),
		after("$message").inJSON(),
		after("\n{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$decoy}\n").inJSON(),
		after("\n{\"jsonrpc\":").inJSON(),
		after(strings.Repeat("[", 2000)).inJSON(),
		after("data: [DONE]\n\n").inStream(),
		after("data: {\"jsonrpc\":").inStream(),
		after("event: done\ndata:\n\n").inStream(),
		after("</html>").inStream(),
		after("data: $message\n\n").inStream(),
		after("data: {\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$decoy}\n\n").inStream(),
		// This is here because a third response would leave a goroutine of mcp-go's blocked.
		before("data: {\"jsonrpc\":\"2.0\",\"id\":99,\"result\":$decoy}\n\n").inStream().to("tools/call"),
	},
	{ // the event's other lines
		fields("event: message"),
		fields("event:message"),
		fields("event:"),
		fields("event: Message"),
		fields("event: message "),
		fields("event: response"),
		fields("event: error"),
		fields("event: ping", "event: message"),
		fields("id: 1", "event: message"),
		fields("id"),
		fields("id: a\x00b"),
		fields("retry: soon"),
		fields("retry: 99999999999999999999"),
		fields(": comment", "unknown: field", "nocolon"),
		fields("data:"),
		fields("data"),
		lateFields("event: message", "id: 1"),
		lateFields("data:"),
		lateFields(": comment"),
		lateFields("data: [DONE]"),
		lateFields("data: $message"),
	},
	{ // the start of a data line
		dataPrefix("data:"), dataPrefix("data:   "), dataPrefix("data:\t"),
	},
	{ // the end of the event
		eventEnd(""), eventEnd("\n"), eventEnd("\n\n\n"), eventEnd(" \n\n"), eventEnd("\r\n\n"), eventEnd("\r\r\n\r\r\n"), eventEnd(";\n\n"),
	},
	{ // line ends
		lineEnd("\r\n"),
	},
	{ // the content type
		label("%s; charset=utf-8"),
		label("%s;charset=\"ISO-8859-1\""),
		label("%s;"),
		label("%s ; charset"),
		label("%s\r\nContent-Type: text/plain"),
		{name: "upper-case label", apply: func(r *reply) { r.contentType = strings.ToUpper(r.contentType) }},
	},
	{ // the content coding
		header("Content-Encoding: identity"),
		header("Content-Encoding: utf-8"),
		header("Content-Encoding: br"), // a proxy has decoded the body, and left the header
		gzipped("gzip", func(body string) string { return body }),
		gzipped("gzip with no checksum", func(body string) string { return body[:len(body)-8] }),
		gzipped("gzip and more", func(body string) string { return body + "\r\n" }),
	},
	{ // one more header
		header("Retry-After: 30"),
		header("WWW-Authenticate: Bearer").to("tools/list"),
		header("Set-Cookie: =;;"),
		header("Location: /elsewhere"),
		header("Mcp-Protocol-Version: 1999-01-01"),
		header("Mcp-Session-Id: another").to("tools/call"),
		header("Proxy-Status: edge; error=connection_refused"),
		{name: "early hints", apply: func(r *reply) { r.interim = "HTTP/1.1 103 Early Hints\r\n\r\n" }},
	},
	{ // the framing and the ending
		{name: "length", apply: func(r *reply) { r.framing = byLength }, format: streamOnly},
		{name: "chunks", apply: func(r *reply) { r.framing = byChunks }, format: jsonOnly},
		{name: "HTTP/1.0", apply: func(r *reply) { r.framing, r.protocol = byClosing, "HTTP/1.0" }},
		unfinished("chunks, cut", byChunks, 0, cut),
		unfinished("chunks, lingering", byChunks, 0, linger),
		unfinished("chunks, dripping", byChunks, 0, drip),
		unfinished("no length, lingering", byClosing, 0, linger),
		unfinished("length 1 too long, cut", byLength, 1, cut),
		unfinished("length 1 too long, lingering", byLength, 1, linger),
		unfinished("length 1000 too long, dripping", byLength, 1000, drip),
		unfinished("length 60 MiB too long, cut", byLength, 60<<20, cut),
		unfinished("length 1 too short", byLength, -1, cut).inStream(),
	},
	{ // the pace
		{name: "writes of 1 byte", apply: func(r *reply) { r.piece = 1 }},
		{name: "writes of 7 bytes", apply: func(r *reply) { r.piece = 7 }},
		// A length past the size limit is refused unless the whole body follows at once.
		unfinished("length 1 GiB too long, cut", byLength, 1<<30, cut),
		{name: "a late body", apply: func(r *reply) {
			r.pause = 3 * time.Second
			if r.status >= http.StatusBadRequest {
				r.pause = slack / 2 // the wait for an error's body has a limit
			}
		}},
	},
}

func newQuirk(kind string, detail string, apply func(*reply)) quirk {
	return quirk{name: fmt.Sprintf("%s %.120q", kind, detail), apply: apply}
}

func errorUnder(status int, object string) quirk {
	return newQuirk(fmt.Sprint(status, " with the error"), object, func(r *reply) {
		r.status = status
		r.replace("result", member{"error", object})
	})
}

func status(code int) quirk {
	return quirk{name: fmt.Sprint("status ", code), apply: func(r *reply) { r.status = code }}
}

func without(key string) quirk {
	return newQuirk("without", key, func(r *reply) { r.remove(key) })
}

func value(key, value string) quirk {
	return newQuirk(key, value, func(r *reply) { r.replace(key, member{key, value}) })
}

func first(key, value string) quirk {
	return newQuirk("first member", key+":"+value, func(r *reply) { r.prepend(key, value) })
}

func last(key, value string) quirk {
	return newQuirk("last member", key+":"+value, func(r *reply) { r.append(key, value) })
}

func spelling(name string, spell func(key string) string) quirk {
	return quirk{name: name + " keys", apply: func(r *reply) {
		for i, m := range r.members {
			if m.key != "" {
				r.members[i].key = spell(m.key)
			}
		}
	}}
}

func space(text string) quirk {
	return newQuirk("space", text, func(r *reply) { r.space = text })
}

func before(text string) quirk {
	return newQuirk("before", text, func(r *reply) { r.before = text })
}

func after(text string) quirk {
	return newQuirk("after", text, func(r *reply) { r.after = text })
}

func fields(lines ...string) quirk {
	return newQuirk("fields", strings.Join(lines, "\n"), func(r *reply) { r.fields = lines }).inStream()
}

func lateFields(lines ...string) quirk {
	return newQuirk("late fields", strings.Join(lines, "\n"), func(r *reply) { r.lateFields = lines }).inStream()
}

func dataPrefix(text string) quirk {
	return newQuirk("data prefix", text, func(r *reply) { r.dataPrefix = text }).inStream()
}

func eventEnd(text string) quirk {
	return newQuirk("event end", text, func(r *reply) { r.eventEnd = text }).inStream()
}

func lineEnd(text string) quirk {
	return newQuirk("line end", text, func(r *reply) { r.lineEnd = text })
}

func label(pattern string) quirk {
	return newQuirk("label", pattern, func(r *reply) { r.contentType = fmt.Sprintf(pattern, r.contentType) })
}

func header(line string) quirk {
	return newQuirk("header", line, func(r *reply) { r.headers = append(r.headers, line) })
}

func gzipped(name string, damage func(string) string) quirk {
	return quirk{name: name, apply: func(r *reply) {
		r.headers = append(r.headers, "Content-Encoding: gzip")
		r.encode = func(body string) string {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = w.Write([]byte(body))
			_ = w.Close()
			return damage(packed.String())
		}
	}}
}

func unfinished(name string, f framing, lengthError int, e ending) quirk {
	return quirk{name: name, apply: func(r *reply) { r.framing, r.lengthError, r.ending = f, lengthError, e }}
}
