//go:build unix

package vllmtest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

// direct uses no proxy, and no connection that a server may have closed.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Request is one call, with token IDs for its prompt.
type Request struct {
	Prompt []int
	Output int
	// Patience is how long the client waits for the first token.
	Patience time.Duration
}

// RandomPrompt returns tokens that no other prompt starts with.
func RandomPrompt(random *rand.Rand, tokens int) []int {
	prompt := make([]int, tokens)
	for i := range prompt {
		prompt[i] = 3 + random.IntN(997)
	}
	return prompt
}

// Outcome is what the client saw of a request.
type Outcome struct {
	FirstToken, PerToken time.Duration
	// IsWhole means that every token came.
	IsWhole bool
}

// Send streams a request to its end, or until the client gives up.
func (s *Server) Send(ctx context.Context, request Request) (outcome Outcome) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	began, impatience := time.Now(), time.AfterFunc(request.Patience, giveUp)
	body, _ := json.Marshal(struct { // Numbers cannot fail.
		Prompt    []int `json:"prompt"`
		MaxTokens int   `json:"max_tokens"`
		Stream    bool  `json:"stream"`
	}{request.Prompt, request.Output, true})
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.Address+"/v1/completions", bytes.NewReader(body))
	if err != nil {
		return outcome
	}
	call.Header.Set("Content-Type", "application/json")
	response, err := direct.Do(call)
	if err != nil {
		return outcome
	}
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if outcome.FirstToken == 0 && impatience.Stop() {
			outcome.FirstToken = time.Since(began)
		}
		if strings.Contains(lines.Text(), `"finish_reason":"length"`) {
			outcome.IsWhole = true
			outcome.PerToken = (time.Since(began) - outcome.FirstToken) / time.Duration(max(request.Output-1, 1))
		}
	}
	return outcome
}

// Traffic is requests that come at random moments, whether or not the earlier ones have ended.
type Traffic struct {
	Length    time.Duration
	PerSecond func(since time.Duration) float64
	Request   func(*rand.Rand) Request
}

// Play sends the same requests at each call, and returns once all have ended.
func (t Traffic) Play(send func(Request) Outcome) (outcomes []Outcome) {
	var clients sync.WaitGroup
	var mu sync.Mutex
	random, began := rand.New(rand.NewPCG(1, 0)), time.Now()
	for at := time.Duration(0); at < t.Length; {
		request := t.Request(random)
		time.Sleep(time.Until(began.Add(at)))
		clients.Go(func() {
			outcome := send(request)
			mu.Lock()
			defer mu.Unlock()
			outcomes = append(outcomes, outcome)
		})
		at += time.Duration(random.ExpFloat64() / t.PerSecond(at) * float64(time.Second))
	}
	clients.Wait()
	return outcomes
}

// ShareWithin returns the share of requests that were whole and met both targets.
func ShareWithin(outcomes []Outcome, firstToken, perToken time.Duration) float64 {
	good := 0.0
	for _, o := range outcomes {
		if o.IsWhole && o.FirstToken <= firstToken && o.PerToken <= perToken {
			good++
		}
	}
	return good / float64(len(outcomes))
}
