package bridge

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
)

func TestRefuseAnswersEachRequestUntilItEnds(t *testing.T) {
	probe := modern(7, "server/discover", "")
	for name, c := range map[string]struct {
		input []string
		ends  bool
		ids   []string
		lasts time.Duration
	}{
		"after initialize":   {[]string{probe, "not JSON", initialized, initialize, listTools}, false, []string{"7", "0"}, 0},
		"at the input's end": {[]string{"[" + probe + "," + toolCall(1) + "]"}, true, []string{"7", "1"}, 0},
		"after 5 s":          {[]string{probe}, false, []string{"7"}, 5 * time.Second},
	} {
		bubble.Test(t, func(t *testing.T) {
			rest, stdin := io.Pipe()
			defer stdin.Close()
			if c.ends {
				stdin.Close()
			}
			stdout, start := make(lines, 10), time.Now()
			Refuse(t.Context(), "a flag is wrong", io.MultiReader(strings.NewReader(strings.Join(c.input, "\r\n")+"\n"), rest), stdout)
			assert.Equal(t, c.lasts, time.Since(start), name)
			var ids []string
			for _, line := range stdout.take() {
				assert.Contains(t, gjson.Get(line, "error.message").Str, "a flag is wrong")
				ids = append(ids, gjson.Get(line, "id").Raw)
			}
			assert.Equal(t, c.ids, ids, name)
		})
	}
}
