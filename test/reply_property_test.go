package test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/resilientmcp/resilientmcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestAnyHealthyReplyArrivesByteForByte(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		for seed := range uint64(1000) {
			g := newGenerator(seed)
			contentType, body, _ := g.reply()
			got := r.replyWith(contentType, g.chunks(body, io.EOF))
			require.NoError(t, got.err, "seed %d", seed)
			require.Equal(t, body, got.body, "seed %d", seed)
		}
	})
}

func TestAnyCutGivesWholeEventsAndOneResponse(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		for seed := range uint64(40) {
			g := newGenerator(seed)
			contentType, body, sent := g.reply()
			for cut := 0; cut <= len(body); cut += 1 + len(body)/300 {
				for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
					where := fmt.Sprintf("seed %d, cut at %d by %v", seed, cut, end)
					got := r.replyWith(contentType, g.chunks(body[:cut], end))
					require.NoError(t, got.err, where)
					msgs := got.messages()
					require.NotEmpty(t, msgs, where)
					for i, m := range msgs[:len(msgs)-1] {
						require.Equal(t, sent[i], m.Raw, where)
					}
					last := strings.TrimSpace(msgs[len(msgs)-1].Raw)
					require.Equal(t, "1", gjson.Get(last, "id").Raw, where)
					if last != sent[len(sent)-1] {
						require.EqualValues(t, resilientmcp.CodeTransportFailure, gjson.Get(last, "error.code").Int(), where)
						require.Less(t, cut, len(body), where)
					}
				}
			}
		}
	})
}
