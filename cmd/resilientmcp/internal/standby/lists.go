package standby

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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

// A list is one of those whose answers are stored.
type list struct {
	method     string
	member     string // of its result, which holds the items
	capability string // which declares it, and names its list_changed
}

var toolList = list{mcp.ListTools, "tools", "tools"}

var lists = []list{
	toolList,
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

// fetch returns all pages of l as one result. Its requests are in the protocol of like.
func (l list) fetch(ctx context.Context, conn *connection.Conn, like wire.Message) ([]byte, error) {
	all := &wire.Pages{Member: l.member}
	for range wire.MaxPages {
		response := conn.Ask(ctx, newRequest(l.method, like, all.Next)).Response
		switch {
		case response.Err().Code == jsonrpc.CodeMethodNotFound:
			return l.empty(like.IsStateless()), nil
		case !all.Add(response):
			return nil, errors.New(cmp.Or(response.Err().Message, "the result is no list"))
		case all.Next == nil:
			return joinPages(all), nil
		}
	}
	return nil, fmt.Errorf("the list has not ended after %d pages", wire.MaxPages)
}

// joinPages returns the pages as one result, since a cursor may mean nothing on another day.
func joinPages(all *wire.Pages) []byte {
	result := objectOf(all.First)
	result[all.Member] = json.RawMessage("[" + strings.Join(all.Items, ",") + "]")
	delete(result, "nextCursor")
	result.expire()
	return result.encode()
}
