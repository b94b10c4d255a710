package wire

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// MaxPages bounds a list whose cursors never end.
const MaxPages = 100

// Pages gathers the pages of one list.
type Pages struct {
	Member string // of a page's result, which holds the items

	First []byte // that page's result
	Count int
	Items []string
	Next  *string // the cursor of the page to come, or nil. The empty string is a cursor.

	firstItems int // how many of Items the first page has
}

// Add takes the response for the first page or for Next, and reports whether that is sound.
//
// Some servers mean the end by an empty cursor. They refuse that, or give their first page again.
func (p *Pages) Add(response Message) bool {
	followsEmptyCursor := p.Next != nil && *p.Next == ""
	if followsEmptyCursor && response.Err().Code == jsonrpc.CodeInvalidParams {
		p.Next = nil
		return true
	}
	if response.ResultObject() == nil {
		return false
	}
	page := gjson.ParseBytes(response.ResultObject())
	var items []string
	for _, item := range page.Get(p.Member).Array() {
		items = append(items, item.Raw)
	}
	p.Next = nil
	if followsEmptyCursor && slices.Equal(items, p.Items[:p.firstItems]) {
		return true
	}

	if p.Count == 0 {
		p.First, p.firstItems = []byte(page.Raw), len(items)
	}
	p.Count++
	p.Items = append(p.Items, items...)
	if cursor := page.Get("nextCursor"); cursor.Type == gjson.String {
		p.Next = &cursor.Str
	}
	return true
}
