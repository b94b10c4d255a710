package send

import (
	"github.com/resilientmcp/resilientmcp/internal/fault"
)

// maxRounds is how often a call is resent for each kind of finding. A server that
// gives it the same answer again and again will not stop.
const maxRounds = 2

// maxReplicaTries is how often a message is resent in search of its session's replica.
const maxReplicaTries = 16

// A loss counts what one call has tried about a lost session, so that its tries have
// an end. The zero value is ready.
type loss struct {
	recoveries   int
	liveResends  int            // liveResends counts those that followed a refusal by a session that lives.
	searches     int            // searches counts those for the right replica.
	replicaTries int            // replicaTries counts the resends of the current search.
	unrecovered  *fault.Failure // unrecovered is that of a recovery which will not succeed.
}

func (l *loss) maySeekReplica() bool { return l.replicaTries < maxReplicaTries }

// restartSearch gives a stream's next connection a search of its own.
func (l *loss) restartSearch() { l.replicaTries = 0 }

// noteResend notes that the call is resent at once after f.
func (l *loss) noteResend(f *fault.Failure) {
	if f.Suspicion() == fault.KnownRefusal {
		l.replicaTries++
	}
}

// spend counts one more resend, and returns Final if that is one too many.
func spend(count *int) fault.RetryDecision {
	*count++
	if *count > maxRounds {
		return fault.Final
	}
	return fault.Immediate
}
