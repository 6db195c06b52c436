// Package panics describes a recovered panic for the log.
package panics

import (
	"fmt"
	"runtime"

	"go.uber.org/zap"
)

// Fields gives the stack, and the panic's text only if the runtime wrote it: any other value may
// hold a secret.
func Fields(value any) []zap.Field {
	text := fmt.Sprintf("a value of type %T", value)
	if err, ok := value.(runtime.Error); ok {
		text = err.Error()
	}
	return []zap.Field{zap.String("panic", text), zap.Stack("stack")}
}
