package workload

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/state"
)

const (
	// saveEvery is how often each workload is saved. The groups take turns, so there is under one write a second.
	saveEvery = 5 * time.Minute
	// stateLife is how long the state of a workload that has gone is kept.
	stateLife = 14 * 24 * time.Hour
	// loadAgainAfter applies while the store cannot be read.
	loadAgainAfter = 15 * time.Second
	// lastSavesAtOnce lets thousands of workloads be saved within a shutdown.
	lastSavesAtOnce = 8
)

// archive is the registry's side of the saved state.
type archive struct {
	failures   atomic.Int64
	logFailure rate.Sometimes
	// keeping lasts as long as the routine reads and saves.
	keeping sync.WaitGroup

	mu sync.Mutex
	// shelf has the entries that no live workload stands for, and those that a newer release wrote. It is nil until
	// the store has been read. Nothing is saved before that, or an empty memory would replace a full one.
	shelf map[string]shelved
}

type shelved struct {
	// entry is nil for one that is to be deleted.
	entry []byte
	// isInStore is false while the store has an older one.
	isInStore bool
}

// OpenState reads the store, if there is one, and keeps saving to it until Close. If the store does not answer
// before the context ends, workloads start without their state, and get it when it does.
func (r *Registry) OpenState(ctx context.Context) {
	if r.options.Store == nil {
		return
	}
	ctx, wasRead := context.WithCancel(ctx)
	r.archive.keeping.Go(func() {
		r.loadState(r.ctx)
		wasRead()
		r.keepState(r.ctx)
	})
	<-ctx.Done()
}

func (r *Registry) loadState(ctx context.Context) {
	entries, err := r.options.Store.Load(ctx)
	if err != nil {
		r.noteStoreFailure("cannot read the saved state", cmp.Or(ctx.Err(), err))
		return
	}
	// No workload may come or go meanwhile, or it would be restored twice or not at all.
	r.mu.RLock()
	defer r.mu.RUnlock()
	isFirst := r.archive.restock(entries)
	if isFirst {
		r.options.Log.Info("read the saved state", zap.Int("workloads", len(entries)))
	}
	for _, w := range r.workloads {
		if entry, isSaved := r.archive.take(w); isSaved && isFirst {
			w.restoreLate(entry)
		}
	}
}

// restock replaces the shelf, but for what has yet to be written.
func (a *archive) restock(entries state.Entries) (isFirst bool) {
	shelf := make(map[string]shelved, len(entries))
	for key, entry := range entries {
		shelf[key] = shelved{entry, true}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, kept := range a.shelf {
		if !kept.isInStore {
			shelf[key] = kept
		}
	}
	isFirst, a.shelf = a.shelf == nil, shelf
	return isFirst
}

// take leaves a newer release's entry on the shelf, which keeps it from being overwritten.
func (a *archive) take(w *Workload) (entry []byte, isSaved bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	found, isShelved := a.shelf[w.memory.key]
	if _, err := state.Open(found.entry); !errors.Is(err, state.ErrNewer) {
		delete(a.shelf, w.memory.key)
		w.memory.endStandingWarning()
	}
	return found.entry, isShelved && (found.isInStore || found.entry != nil)
}

// shelve keeps the state of a workload that has gone. Past a limit it is deleted, since callers can make up names.
func (a *archive) shelve(w *Workload, limit int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, isNewer := a.shelf[w.memory.key]; isNewer || a.shelf == nil {
		return
	}
	var entry []byte
	if len(a.shelf) < limit {
		entry = w.encode(time.Now())
	}
	a.shelf[w.memory.key] = shelved{entry: entry}
}

func (a *archive) isLoaded() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.shelf != nil
}

// keepState saves the groups in turn.
func (r *Registry) keepState(ctx context.Context) {
	for !r.archive.isLoaded() {
		select {
		case <-time.After(loadAgainAfter):
			r.loadState(ctx)
		case <-ctx.Done():
			return
		}
	}
	ticker := time.NewTicker(saveEvery / state.Groups)
	defer ticker.Stop()
	for turn := 0; ; turn++ {
		select {
		case <-ticker.C:
			r.saveGroup(ctx, state.Group(turn%state.Groups))
		case <-ctx.Done():
			return
		}
		// Where replicas elect nobody, another may be saving workloads that KEDA will bring here.
		if turn%state.Groups == state.Groups-1 {
			r.loadState(ctx)
		}
	}
}

// SaveState saves every workload at once, for a shutdown. It comes after Close, and returns when the context ends
// even if the store hangs.
func (r *Registry) SaveState(ctx context.Context) {
	ctx, isDone := context.WithCancel(ctx)
	go func() {
		defer isDone()
		r.archive.keeping.Wait()
		if r.archive.isLoaded() {
			r.saveAll(ctx)
		}
	}()
	<-ctx.Done()
}

func (r *Registry) saveAll(ctx context.Context) {
	var saves errgroup.Group
	saves.SetLimit(lastSavesAtOnce)
	for number := range state.Groups {
		saves.Go(func() error {
			r.saveGroup(ctx, state.Group(number))
			return nil
		})
	}
	_ = saves.Wait() // Failures have been logged.
}

func (r *Registry) saveGroup(ctx context.Context, group string) {
	now := time.Now()
	entries := make(state.Entries)
	for _, w := range r.Workloads() {
		if !strings.HasPrefix(w.memory.key, group) {
			continue
		}
		if entry := w.encode(now); entry != nil {
			entries[w.memory.key] = entry
		}
	}
	r.archive.addShelved(entries, group, now)
	if len(entries) == 0 {
		return
	}
	if err := r.options.Store.Save(ctx, group, entries); err != nil {
		r.noteStoreFailure("cannot save the state", cmp.Or(ctx.Err(), err))
		return
	}
	r.archive.noteSaved(entries)
}

// addShelved makes the shelf the last word on each of a group's keys that it has.
func (a *archive) addShelved(entries state.Entries, group string, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, kept := range a.shelf {
		if !strings.HasPrefix(key, group) {
			continue
		}
		delete(entries, key)
		if kept.hasExpired(now) {
			kept = shelved{}
			a.shelf[key] = kept
		}
		if !kept.isInStore {
			entries[key] = kept.entry
		}
	}
}

// hasExpired takes a damaged entry to be old.
func (s shelved) hasExpired(now time.Time) bool {
	entry, err := state.Open(s.entry)
	return !errors.Is(err, state.ErrNewer) && now.Sub(time.Unix(0, entry.GetSaveDate())) > stateLife
}

func (a *archive) noteSaved(entries state.Entries) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, entry := range entries {
		kept, isShelved := a.shelf[key]
		switch {
		case !isShelved || !bytes.Equal(kept.entry, entry):
		case entry == nil:
			delete(a.shelf, key)
		default:
			a.shelf[key] = shelved{entry, true}
		}
	}
}

func (r *Registry) noteStoreFailure(what string, cause error) {
	if errors.Is(cause, context.Canceled) {
		return
	}
	r.archive.failures.Add(1)
	r.archive.logFailure.Do(func() { r.options.Log.Warn(what, zap.Error(cause)) })
}

// StoreFailures counts the reads and writes of the saved state that have failed.
func (r *Registry) StoreFailures() int64 { return r.archive.failures.Load() }
