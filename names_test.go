package resilientmcp

import (
	"testing"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/stretchr/testify/assert"
)

// The exported constants are spelled out so that go doc shows them, and are converted
// from the internal ones by their text.
func TestExportedAndInternalNamesAgree(t *testing.T) {
	assert.Equal(t, CodeTransportFailure, fault.Code)
	for exported, internal := range map[EventKind]report.EventKind{
		EventResend: report.EventResend, EventHold: report.EventHold, EventFailure: report.EventFailure, EventNotificationLost: report.EventNotificationLost,
		EventRepair: report.EventRepair, EventNeutralize: report.EventNeutralize, EventReconnect: report.EventReconnect,
		EventSessionRecovered: report.EventSessionRecovered, EventBudgetSpent: report.EventBudgetSpent,
		EventFallback: report.EventFallback, EventNoAffinity: report.EventNoAffinity,
	} {
		assert.EqualValues(t, exported, internal)
	}
	for exported, internal := range map[Ending]report.Ending{
		EndedAnswered: report.EndedAnswered, EndedError: report.EndedError, EndedFailed: report.EndedFailed,
		EndedRedirected: report.EndedRedirected, EndedAbandoned: report.EndedAbandoned,
	} {
		assert.EqualValues(t, exported, internal)
	}
}
