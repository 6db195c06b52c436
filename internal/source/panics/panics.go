// Package panics keeps a bug in one trigger's work from ending the process, and logs it.
package panics

import (
	"errors"
	"fmt"
	"runtime"

	"go.uber.org/zap"
)

// Recover must be deferred. It logs a panic with its stack, and sets *err to an error that users may
// see. where names the part of the program, such as "the redis source".
func Recover(log *zap.Logger, where string, err *error) {
	value := recover()
	if value == nil {
		return
	}
	log.Error("panic in "+where, Fields(value)...)
	*err = Error(where)
}

// Error is what users see of a panic.
func Error(where string) error {
	return errors.New("a bug in " + where + " of inferscale: see its log")
}

// Fields gives the stack, and the panic's text only if the runtime wrote it: any other value may
// hold a secret.
func Fields(value any) []zap.Field {
	text := fmt.Sprintf("a value of type %T", value)
	if err, ok := value.(runtime.Error); ok {
		text = err.Error()
	}
	return []zap.Field{zap.String("panic", text), zap.Stack("stack")}
}
