package send

import "time"

// A Stream is told what a listening stream or a subscription brings.
type Stream interface {
	// SilenceLimit is how long the next connection may take to bring an event, or zero.
	SilenceLimit() time.Duration

	// Message gets a server's request or notification, and the id of its event if that
	// has one. It returns what the client may have in its place, or nil.
	Message(eventID, method string, msg []byte) []byte

	// Response is Message for the result, or with isError the error member, of the response.
	Response(value []byte, isError bool) []byte

	// Position gets an event's retry field, and whether it has moved the cursor.
	Position(retry time.Duration, moved bool)
}
