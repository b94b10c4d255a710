package standby

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// maxPages bounds a list whose cursors never end.
const maxPages = 100

// A list is one of those whose answers are stored.
type list struct {
	method     string
	member     string // of its result, which holds the items
	capability string // which declares it, and names its list_changed
}

var lists = []list{
	{mcp.ListTools, "tools", "tools"},
	{"prompts/list", "prompts", "prompts"},
	{"resources/list", "resources", "resources"},
	{"resources/templates/list", "resourceTemplates", "resources"},
}

func listOf(method string) (list, bool) {
	i := slices.IndexFunc(lists, func(l list) bool { return l.method == method })
	if i < 0 {
		return list{}, false
	}
	return lists[i], true
}

func (l list) empty(stateless bool) []byte {
	if stateless {
		return fmt.Appendf(nil, `{%q:[],"resultType":"complete","ttlMs":0,"cacheScope":"private"}`, l.member)
	}
	return fmt.Appendf(nil, `{%q:[]}`, l.member)
}

// hasSameItems reports whether two results of l differ at most in how they are written.
func (l list) hasSameItems(a, b []byte) bool {
	return reflect.DeepEqual(gjson.GetBytes(a, l.member).Value(), gjson.GetBytes(b, l.member).Value())
}

// fetch returns all pages of l as one result, or nil if one fails.
func (l list) fetch(ctx context.Context, conn *connection.Conn, like wire.Message) []byte {
	var all pages
	for range maxPages {
		response := conn.Ask(ctx, newRequest(l.method, like, all.next)).Response
		switch {
		case response.Err().Code == jsonrpc.CodeMethodNotFound:
			return l.empty(like.IsStateless())
		case response.ResultObject() == nil:
			return nil
		}
		all.add(l, gjson.ParseBytes(response.ResultObject()))
		if all.next == "" {
			return all.result(l)
		}
	}
	return nil
}

// pages joins the pages of a list into one, since a cursor may mean nothing on another day.
type pages struct {
	first string // that page's result
	count int
	items []string
	next  string // the cursor of the page to come, or "" after the last
}

func (p *pages) add(l list, page gjson.Result) {
	p.count++
	p.first = cmp.Or(p.first, page.Raw)
	for _, item := range page.Get(l.member).Array() {
		p.items = append(p.items, item.Raw)
	}
	p.next = page.Get("nextCursor").Str
}

func (p *pages) result(l list) []byte {
	result := objectOf([]byte(p.first))
	result[l.member] = json.RawMessage("[" + strings.Join(p.items, ",") + "]")
	delete(result, "nextCursor")
	result.expire()
	return result.encode()
}
