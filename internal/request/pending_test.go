package request

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFindPrefersAnOpenRequestWithTheExactID(t *testing.T) {
	var p Pending
	for i, id := range []string{`"1"`, "1", "1", `"a"`} {
		p.Add(PendingRequest{Message: i, ID: id, WireID: id})
	}
	for _, tc := range []struct {
		id   string
		want int
	}{{"1", 1}, {"1", 2}, {"1.0", 0}, {`"\u0061"`, 3}} {
		req := p.Find(tc.id)
		require.NotNil(t, req, tc.id)
		assert.Equal(t, tc.want, req.Message, tc.id)
		p.Answer(req)
	}
	assert.Zero(t, p.Open())
	assert.Nil(t, p.Find("2"))
	assert.Nil(t, p.Find("null"))

	p.rename()
	assert.Nil(t, p.Find("1"))
	assert.Equal(t, `"a"`, p.Find(p.All[3].WireID).ID)
}
