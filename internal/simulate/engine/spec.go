// Package engine models one replica of a model server that batches continuously, as vLLM does. Its times
// are in seconds.
package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// DefaultSlots is vLLM's default max-num-seqs.
const DefaultSlots = 256

// Spec describes a model on its hardware.
type Spec struct {
	// A step takes Step, plus Prompt for each prompt token in it, Decode for each request that gets a token,
	// and Cached for each token that those requests hold in the cache.
	Step, Prompt, Decode, Cached float64
	// Overlap means that prompt tokens are free until they take longer than Step.
	Overlap bool
	// Attention is the time for each pair of a prompt token and an earlier token of its prompt.
	Attention float64
	// Experts is the share of a mixture's experts that one token uses, or zero for a dense model.
	Experts float64
	// Accepted is the tokens that speculative decoding gives a request in a step, or zero without it.
	Accepted int
	// Slow is the speed of every third replica, as on an older GPU, or zero if all are alike.
	Slow float64
	// Patience is how long a client waits for its first token, or zero for ever.
	Patience float64
	// CacheTokens is the size of the KV cache, or zero for no limit.
	CacheTokens int
	// Slots is max-num-seqs.
	Slots int
}

// named has the rough fits to vLLM 0.8.4 that BLIS publishes (inference-sim/inference-sim). Cached is a
// token's KV bytes over the memory bandwidth.
var named = map[string]Spec{
	"llama8b-a100":    {Step: 16.4415e-3, Prompt: 47.84e-6, Decode: 18.21e-6, Cached: 64e-9, CacheTokens: 467280},
	"phi4-a100":       {Step: 18.18e-3, Prompt: 82.41e-6, Decode: 53.8e-6, Cached: 100e-9, CacheTokens: 234320},
	"mistral24b-h100": {Step: 25.535e-3, Prompt: 163.18e-6, Decode: 36.97e-6, Cached: 49e-9, CacheTokens: 184096},
	"llama70b-h100x4": {Step: 12.6013e-3, Prompt: 76.42e-6, Decode: 66.84e-6, Cached: 24e-9, CacheTokens: 2052368},
}

// Names lists the engines that Parse knows by name.
func Names() []string { return slices.Sorted(maps.Keys(named)) }

// The range of a step's fixed time, and the most that a token may cost.
const (
	shortestStep, longestStep = 100 * time.Microsecond, 10 * time.Second
	dearestToken              = time.Second
)

// Parse reads a name, or costs such as "step=25ms,prompt=160us,decode=37us,cached=49ns,overlap". Costs
// that follow a name replace its own.
func Parse(text string) (Spec, error) {
	var spec Spec
	for i, part := range strings.Split(strings.ToLower(text), ",") {
		part = strings.TrimSpace(part)
		known, isName := named[part]
		switch {
		case isName && i == 0:
			spec = known
		case isName:
			return Spec{}, fmt.Errorf("put the name %s first, and only one", part)
		case part == "overlap":
			spec.Overlap = true
		case part != "":
			if err := spec.set(part); err != nil {
				return Spec{}, err
			}
		}
	}
	if spec.Step < shortestStep.Seconds() || spec.Step > longestStep.Seconds() {
		return Spec{}, errors.New("needs the time of an empty step, from 100us to 10s, as in step=25ms")
	}
	spec.Slots = DefaultSlots
	return spec, nil
}

// mostAccepted is far more tokens than any draft proposes.
const mostAccepted = 16

func (s *Spec) set(part string) (err error) {
	name, text, _ := strings.Cut(strings.ReplaceAll(part, " ", ""), "=")
	switch name {
	case "step":
		s.Step, err = parseTime(name, text)
	case "prompt":
		s.Prompt, err = parseTokenTime(name, text)
	case "decode":
		s.Decode, err = parseTokenTime(name, text)
	case "cached":
		s.Cached, err = parseTokenTime(name, text)
	case "attention":
		s.Attention, err = parseTokenTime(name, text)
	case "experts":
		s.Experts, err = parseShare(text, "experts is the share of them that a token uses, such as 0.0625")
	case "slow":
		s.Slow, err = parseShare(text, "slow is the speed of every third replica, such as 0.55")
	case "accepted":
		s.Accepted, err = strconv.Atoi(text)
		if err != nil || s.Accepted < 1 || s.Accepted > mostAccepted {
			return fmt.Errorf("accepted is the tokens that a request gets in a step, from 1 to %d", mostAccepted)
		}
	default:
		return fmt.Errorf("%q is unknown: name one of %s, or give step=, prompt=, decode=, cached=, attention=, "+
			"experts=, accepted=, slow= and overlap", name, strings.Join(Names(), ", "))
	}
	return err
}

func parseShare(text, meaning string) (float64, error) {
	const least = 0.001
	share, err := strconv.ParseFloat(text, 64)
	if err == nil && share >= least && share <= 1 {
		return share, nil
	}
	return 0, fmt.Errorf("%s, from %g to 1", meaning, least)
}

func parseTime(name, text string) (seconds float64, err error) {
	took, err := time.ParseDuration(text)
	if err != nil || took < 0 {
		return 0, fmt.Errorf("%s needs a time with its unit, such as 25ms, 160us or 49ns", name)
	}
	// A Duration has no parts of a nanosecond.
	if nanoseconds, err := strconv.ParseFloat(strings.TrimSuffix(text, "ns"), 64); err == nil {
		return nanoseconds / 1e9, nil
	}
	return took.Seconds(), nil
}

func parseTokenTime(name, text string) (float64, error) {
	seconds, err := parseTime(name, text)
	if seconds > dearestToken.Seconds() {
		return 0, fmt.Errorf("%s is the time of one token, so at most 1s", name)
	}
	return seconds, err
}
