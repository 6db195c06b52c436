package trace

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxDepth is how many objects deep a column may be.
const maxDepth = 8

// object is a JSON object whose values have not been decoded.
type object map[string]json.RawMessage

// readJSONLines takes its columns from the first request.
func readJSONLines(text *bufio.Reader, line int, options Options) (s *sheet, err error) {
	var paths [][]string
	failed := 0
	for ; ; line++ {
		content, err := text.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if content == "" {
			break
		}
		content = strings.TrimSuffix(strings.TrimSpace(content), ",")
		if content == "" || decoration(content) {
			continue
		}
		var record object
		if err := json.Unmarshal([]byte(content), &record); err != nil {
			return nil, lineError(line, "not one JSON object on one line: %w", err)
		}
		if record.isFailureOfAIPerf() {
			failed++
			continue
		}
		if s == nil {
			if s, paths, err = record.newSheet(options); err != nil {
				return nil, lineError(line, "%w", err)
			}
		}
		if err := s.add(line, func(c *column) string { return record.cell(paths[c.index]) }); err != nil {
			return nil, err
		}
	}
	if s == nil {
		return nil, errors.New("every request in the trace failed, so there is nothing to replay")
	}
	if failed > 0 {
		s.assume("", "failed requests have no lengths, and are left out: %d of %d", failed, failed+len(s.lines))
	}
	s.pointIsDecimal = true
	return s, nil
}

// isFailureOfAIPerf reports a record of a request that failed or was cancelled. It has none of the usual metrics.
func (o object) isFailureOfAIPerf() bool {
	return o["error"] != nil && o.child("error") != nil && o.child("metadata")["request_start_ns"] != nil
}

// newSheet also returns the keys that lead to each column. It looks at nested fields only if the top level is not
// enough, since one such as input.tokens may pass for a usual name.
func (o object) newSheet(options Options) (s *sheet, paths [][]string, err error) {
	for _, depth := range []int{1, maxDepth} {
		paths = o.paths(depth)
		names := make([]string, len(paths))
		for i, path := range paths {
			names[i] = strings.Join(path, ".")
		}
		if s, err = newSheet(names, options); err == nil {
			break
		}
	}
	return s, paths, err
}

// paths lists the fields down to a depth. An object is one itself only if it has a value, or is at that depth.
func (o object) paths(depth int) (paths [][]string) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		var child object
		if depth > 1 {
			child = o.child(key)
		}
		if len(child) == 0 || child["value"] != nil {
			paths = append(paths, []string{key})
		}
		for _, below := range child.paths(depth - 1) {
			paths = append(paths, slices.Concat([]string{key}, below))
		}
	}
	return paths
}

// cell returns a field as text, and nothing for null or a missing key. It takes {"value": 250, "unit": "ms"} for
// 250 ms, whether the path ends at that object or at its value.
func (o object) cell(path []string) string {
	key := path[0]
	if len(path) > 1 {
		return o.child(key).cell(path[1:])
	}
	if child := o.child(key); child["value"] != nil {
		o, key = child, "value"
	}
	text := o.text(key)
	if key != "value" {
		return text
	}
	amount, err := strconv.ParseFloat(text, 64)
	if unit := unitNamed(o.text("unit")); err == nil && unit != 0 {
		return strconv.FormatFloat(amount*unit, 'f', 9, 64) + "s"
	}
	return text
}

// child returns nil for a field that is not an object.
func (o object) child(key string) (child object) {
	if value := o.field(key); len(value) > 0 && value[0] == '{' {
		_ = json.Unmarshal(value, &child) // The whole line has been found valid.
	}
	return child
}

func (o object) text(key string) (text string) {
	value := o.field(key)
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}

// field also finds a key in another letter case or punctuation.
func (o object) field(key string) json.RawMessage {
	if value, found := o[key]; found {
		return value
	}
	for _, other := range slices.Sorted(maps.Keys(o)) {
		if fold(other) == fold(key) {
			return o[other]
		}
	}
	return nil
}
