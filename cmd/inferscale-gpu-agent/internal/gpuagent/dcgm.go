//go:build linux && cgo

package gpuagent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// entity is a GPU or a MIG instance, as DCGM numbers them.
type entity struct {
	dcgm.GroupEntityPair
	// parent is the entity itself for a whole GPU.
	parent   dcgm.GroupEntityPair
	instance string
}

// dcgmEngine is the process's one connection: go-dcgm keeps it in a global.
type dcgmEngine struct {
	interval time.Duration
	watched  []entity
	// undo releases the watch, last step first.
	undo []func() error
}

func watchedFields() []dcgm.Short {
	return []dcgm.Short{
		dcgm.DCGM_FI_DEV_GPU_UUID, dcgm.DCGM_FI_DEV_GPU_NAME, dcgm.DCGM_FI_DEV_GPU_MINOR_NUMBER,
		dcgm.DCGM_FI_DEV_FB_USED, dcgm.DCGM_FI_DEV_FB_FREE, dcgm.DCGM_FI_DEV_GPU_UTIL_RATIO,
	}
}

func connect(where HostEngine, interval time.Duration) (engine, error) {
	var err error
	switch {
	case where.address == "":
		_, err = dcgm.Init(dcgm.Embedded)
	case where.unix:
		_, err = dcgm.Init(dcgm.Standalone, where.address, "1")
	default:
		_, err = dcgm.Init(dcgm.Standalone, where.address, "0")
	}
	switch {
	case err == nil:
		return &dcgmEngine{interval: interval}, nil
	case strings.Contains(err.Error(), "libdcgm.so.4 not found"):
		return nil, fmt.Errorf("%w: run the agent in an image that has DCGM 4, or add the library's folder to LD_LIBRARY_PATH",
			errNoLibrary)
	}
	return nil, err
}

// close ignores errors, which every call returns once the connection is lost.
func (e *dcgmEngine) close() {
	e.unwatch()
	_ = dcgm.Shutdown()
}

// read lists the entities each time, because MIG instances come and go.
func (e *dcgmEngine) read() ([]device, error) {
	entities, err := listEntities()
	if err != nil {
		return nil, err
	}
	if !slices.Equal(entities, e.watched) {
		e.unwatch()
		if err := e.watch(entities); err != nil {
			return nil, err
		}
	}
	pairs := make([]dcgm.GroupEntityPair, len(entities))
	for i, one := range entities {
		pairs[i] = one.GroupEntityPair
	}
	values, err := dcgm.EntitiesGetLatestValues(pairs, watchedFields(), 0)
	if err != nil {
		return nil, fmt.Errorf("reading values: %w", err)
	}
	return devicesOf(entities, values, time.Now().Add(-freshFor(e.interval)))
}

func listEntities() ([]entity, error) {
	gpus, err := dcgm.GetSupportedDevices()
	if err != nil {
		return nil, fmt.Errorf("listing GPUs: %w", err)
	}
	if len(gpus) == 0 {
		return nil, errors.New("DCGM sees no GPU: run the agent on a GPU node, with NVIDIA_VISIBLE_DEVICES=all")
	}
	var entities []entity
	for _, id := range gpus {
		pair := dcgm.GroupEntityPair{EntityGroupId: dcgm.FE_GPU, EntityId: id}
		entities = append(entities, entity{GroupEntityPair: pair, parent: pair})
	}
	hierarchy, err := dcgm.GetGPUInstanceHierarchy()
	if err != nil {
		return nil, err
	}
	// Memory belongs to GPU instances; the compute instances inside one share it.
	for _, listed := range hierarchy.EntityList[:hierarchy.Count] {
		if listed.Entity.EntityGroupId == dcgm.FE_GPU_I {
			instance := strconv.FormatUint(uint64(listed.Info.NvmlInstanceId), 10)
			entities = append(entities, entity{listed.Entity, listed.Parent, instance})
		}
	}
	return entities, nil
}

func (e *dcgmEngine) watch(entities []entity) error {
	// A standalone engine refuses a name that another client, or a lost connection, still holds.
	name := "inferscale-" + rand.Text()
	group, err := dcgm.CreateGroup(name)
	if err != nil {
		return err
	}
	e.undo = append(e.undo, func() error { return dcgm.DestroyGroup(group) })
	for _, one := range entities {
		if err := dcgm.AddEntityToGroup(group, one.EntityGroupId, one.EntityId); err != nil {
			return err
		}
	}
	fields, err := dcgm.FieldGroupCreate(name, watchedFields())
	if err != nil {
		return err
	}
	e.undo = append(e.undo,
		func() error { return dcgm.FieldGroupDestroy(fields) },
		func() error { return dcgm.UnwatchFields(fields, group) })
	if err := dcgm.WatchFieldsWithGroupEx(fields, group, e.interval.Microseconds(), 0, 1); err != nil {
		return err
	}
	e.watched = entities
	return nil
}

func (e *dcgmEngine) unwatch() {
	for _, step := range slices.Backward(e.undo) {
		_ = step()
	}
	e.watched, e.undo = nil, nil
}

// fieldValues holds one entity's values. Those with a bad status are left out.
type fieldValues map[dcgm.Short]*dcgm.FieldValue_v2

// devicesOf leaves out each value that is blank, or was sampled before oldest.
func devicesOf(entities []entity, values []dcgm.FieldValue_v2, oldest time.Time) ([]device, error) {
	byEntity := make(map[dcgm.GroupEntityPair]fieldValues, len(entities))
	for i := range values {
		value := &values[i]
		if value.Status == dcgm.DCGM_ST_NOT_WATCHED && value.FieldID == dcgm.DCGM_FI_DEV_FB_USED && value.EntityGroupId == dcgm.FE_GPU {
			return nil, errors.New("the host engine has dropped the agent's watch")
		}
		pair := dcgm.GroupEntityPair{EntityGroupId: value.EntityGroupId, EntityId: value.EntityID}
		if byEntity[pair] == nil {
			byEntity[pair] = make(fieldValues)
		}
		if value.Status == dcgm.DCGM_ST_OK {
			byEntity[pair][value.FieldID] = value
		}
	}

	var devices []device
	for _, one := range entities {
		own, parent := byEntity[one.GroupEntityPair], byEntity[one.parent]
		d := device{
			deviceID: deviceID{parent.text(dcgm.DCGM_FI_DEV_GPU_UUID), one.instance},
			index:    one.parent.EntityId, model: parent.text(dcgm.DCGM_FI_DEV_GPU_NAME), values: make(map[gauge]float64),
		}
		if d.uuid == "" {
			continue
		}
		if minor, ok := parent.number(dcgm.DCGM_FI_DEV_GPU_MINOR_NUMBER, time.Time{}); ok {
			d.file = fmt.Sprintf("nvidia%d", minor)
		}
		gauges := map[gauge]dcgm.Short{memoryUsed: dcgm.DCGM_FI_DEV_FB_USED, memoryFree: dcgm.DCGM_FI_DEV_FB_FREE}
		if one.instance == "" {
			gauges[utilization] = dcgm.DCGM_FI_DEV_GPU_UTIL_RATIO // A whole percentage, despite the name.
		}
		for name, field := range gauges {
			if value, ok := own.number(field, oldest); ok {
				d.values[name] = float64(value)
			}
		}
		devices = append(devices, d)
	}
	return devices, nil
}

// number treats the 32-bit blanks as blank too: DCGM passes some through in 64-bit fields, and no
// real value here comes near them.
func (f fieldValues) number(field dcgm.Short, oldest time.Time) (int64, bool) {
	value := f[field]
	if value == nil || value.FieldType != dcgm.DCGM_FT_INT64 || time.UnixMicro(value.TS).Before(oldest) {
		return 0, false
	}
	number := value.Int64()
	return number, number >= 0 && number < dcgm.DCGM_FT_INT32_BLANK
}

func (f fieldValues) text(field dcgm.Short) string {
	value := f[field]
	if value == nil || value.StringValue == nil || strings.HasPrefix(*value.StringValue, "<<<") {
		return ""
	}
	return strings.ToValidUTF8(*value.StringValue, "?")
}
