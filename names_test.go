package resilientmcp

import (
	"testing"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/send"
	"github.com/stretchr/testify/assert"
)

// The exported constants are spelled out so that go doc shows them, and are converted
// from the internal ones by their text.
func TestExportedAndInternalNamesAgree(t *testing.T) {
	assert.Equal(t, CodeTransportFailure, fault.Code)
	for exported, internal := range map[EventKind]send.EventKind{
		EventResend: send.EventResend, EventFailure: send.EventFailure, EventNotificationLost: send.EventNotificationLost,
		EventRepair: send.EventRepair, EventNeutralize: send.EventNeutralize, EventReconnect: send.EventReconnect,
		EventSessionRecovered: send.EventSessionRecovered, EventBudgetSpent: send.EventBudgetSpent,
		EventFallback: send.EventFallback, EventNoAffinity: send.EventNoAffinity,
	} {
		assert.EqualValues(t, exported, internal)
	}
	for exported, internal := range map[Ending]send.Ending{
		EndedAnswered: send.EndedAnswered, EndedError: send.EndedError, EndedFailed: send.EndedFailed,
		EndedRedirected: send.EndedRedirected, EndedAbandoned: send.EndedAbandoned,
	} {
		assert.EqualValues(t, exported, internal)
	}
}
