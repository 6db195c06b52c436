// Package link ties live values to the fields of a saved message. One function lists the pairs, and serves both to
// save and to restore, so the two cannot drift apart.
package link

import (
	"errors"
	"math"
	"strings"
	"time"
)

const (
	// largest is beyond any real sum, and leaves room to multiply.
	largest = 1e36
	// longestText is in bytes.
	longestText = 400
)

// ErrImpossible is for a saved value that inferscale cannot have written.
var ErrImpossible = errors.New("it holds an impossible value")

// Link copies in one direction.
type Link struct {
	isSaving bool
	age      time.Duration
	err      error
}

// Saving returns a link that fills a message.
func Saving() *Link { return &Link{isSaving: true} }

// Restoring returns a link that reads a message of some age.
func Restoring(age time.Duration) *Link { return &Link{age: age} }

// IsRestoring is false while saving.
func (l *Link) IsRestoring() bool { return !l.isSaving }

// Age is that of the message, or zero while saving.
func (l *Link) Age() time.Duration { return l.age }

// Within reports whether values that stay true for some time are to be copied. They always are while saving.
func (l *Link) Within(life time.Duration) bool { return l.age <= life }

// Require fails the link unless a restored value is possible.
func (l *Link) Require(isPossible bool) {
	if !isPossible {
		l.err = ErrImpossible
	}
}

// Err is nil if all that was restored can be used.
func (l *Link) Err() error { return l.err }

// Plain copies a value that needs no check.
func Plain[T bool | float32](l *Link, live, saved *T) {
	if l.isSaving {
		*saved = *live
	} else {
		*live = *saved
	}
}

type number interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~float32 | ~float64
}

// Signed copies a number, which must be finite.
func Signed[Live, Saved number](l *Link, live *Live, saved *Saved) {
	if l.isSaving {
		*saved = Saved(*live)
		return
	}
	l.Require(math.Abs(float64(*saved)) < largest)
	*live = Live(*saved)
}

// Amount copies a number that is never negative, but for a rounding error.
func Amount[Live, Saved number](l *Link, live *Live, saved *Saved) {
	Signed(l, live, saved)
	if !l.isSaving {
		*live = max(*live, 0)
	}
}

// Text copies a string. A long one is cut.
func Text[Live ~string](l *Link, live *Live, saved *string) {
	if l.isSaving {
		*saved = strings.ToValidUTF8(string((*live)[:min(len(*live), longestText)]), "")
	} else {
		*live = Live(*saved)
	}
}

// Date copies a time. The zero time stays zero.
func Date(l *Link, live *time.Time, saved *int64) {
	switch {
	case l.isSaving && !live.IsZero():
		*saved = live.UnixNano()
	case !l.isSaving && *saved != 0:
		*live = time.Unix(0, *saved)
	}
}

// Part returns a nested message, which it makes if there is none.
func Part[Message any](field **Message) *Message {
	if *field == nil {
		*field = new(Message)
	}
	return *field
}

// List copies a slice, item by item.
func List[Slice ~[]Live, Live, Message any](l *Link, live *Slice, saved *[]*Message, item func(*Link, *Live, *Message)) {
	if !l.isSaving && len(*saved) > 0 {
		*live = make(Slice, len(*saved))
	}
	Array(l, *live, saved, func(l *Link, live *Live, saved **Message) { item(l, live, Part(saved)) })
}

// Array is List for a fixed number of items.
func Array[Live, Saved any](l *Link, live []Live, saved *[]Saved, item func(*Link, *Live, *Saved)) {
	if l.isSaving {
		*saved = make([]Saved, len(live))
	}
	for i := range min(len(live), len(*saved)) {
		item(l, &live[i], &(*saved)[i])
	}
}
