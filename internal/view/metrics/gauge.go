package metrics

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"
)

// gauge is one family of a scrape. The workloads' series are written as text from this compact form,
// because client_golang holds a whole scrape as protobuf messages: tens of megabytes at 5,000 triggers.
type gauge struct {
	name, help string
	series     []series
}

type series struct {
	// owner is the labels that the series of a workload or trigger share, and own is the rest.
	owner, own string
	value      float64
}

func (g *gauge) set(owner string, value float64) { g.setWith(owner, "", value) }

func (g *gauge) setWith(owner, own string, value float64) {
	g.series = append(g.series, series{owner, own, value})
}

// write leaves a failure for the writer's Flush to report.
func (g *gauge) write(out *bufio.Writer) {
	if len(g.series) > 0 {
		fmt.Fprintf(out, "# HELP %[1]s %[2]s\n# TYPE %[1]s gauge\n", g.name, g.help)
	}
	var line []byte
	for _, s := range g.series {
		line = append(line[:0], g.name...)
		if s.owner != "" {
			line = append(append(append(append(line, '{'), s.owner[1:]...), s.own...), '}')
		}
		line = strconv.AppendFloat(append(line, ' '), s.value, 'g', -1, 64)
		_, _ = out.Write(append(line, '\n'))
	}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// label returns a label with a comma before it, so that labels join by concatenation.
func label[T ~string](name string, value T) string {
	return "," + name + `="` + labelEscapes.Replace(string(value)) + `"`
}
