package parts

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Distant returns a loopback address that leads to addr as a long path does: bytes, and the
// news that a side has closed, take delay to get across in each direction.
func Distant(t testing.TB, addr string, delay time.Duration) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", addr)
			if err != nil {
				_ = near.Close()
				continue
			}
			go carry(far, near, delay)
			go carry(near, far, delay)
		}
	}()
	return l.Addr().String()
}

// carry passes on what comes from src, and at last its end, each after the delay.
func carry(dst, src net.Conn, delay time.Duration) {
	passed := make(chan struct{}) // closed when all that was read so far has been passed on
	close(passed)
	for {
		data := make([]byte, 16<<10)
		n, err := src.Read(data)
		earlier, done := passed, make(chan struct{})
		passed = done
		time.AfterFunc(delay, func() {
			defer close(done)
			<-earlier
			_, _ = dst.Write(data[:n])
			if err != nil {
				_ = dst.Close()
			}
		})
		if err != nil {
			return
		}
	}
}
