package rabbitmq

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/poll"
)

// statisticsIntervals is how many sample intervals pass between two requests for statistics, which RabbitMQ
// gathers every 5 s.
const statisticsIntervals = 3

var errNotManagement = errors.New("the reply is not RabbitMQ's: check the port and path in rabbitmqManagementURL")

// management is what the triggers with one managementKey share, in whichever namespace.
type management struct {
	key    managementKey
	client connect.Client
	// statisticsEvery is the time between two requests for the same statistics.
	statisticsEvery time.Duration

	// figures is by queue name.
	figures    *poll.Pool[string, figures]
	channels   *poll.Pool[struct{}, channelsByHost]
	queueNames *poll.Pool[struct{}, queueListing]
	alarms     *poll.Pool[struct{}, resource]
}

func newManagement(key managementKey, env source.Env, poller *poll.Poller) *management {
	return &management{
		key: key, client: connect.NewConnector(env.Network, managementKeys, key.access).ToHost(key.address.String()),
		statisticsEvery: statisticsIntervals * env.Interval,
		figures:         poll.NewPool[string, figures](poller),
		channels:        poll.NewPool[struct{}, channelsByHost](poller),
		queueNames:      poll.NewPool[struct{}, queueListing](poller),
		alarms:          poll.NewPool[struct{}, resource](poller),
	}
}

func (m *management) Close() { m.client.Close() }

// get decodes the reply to a path below /api.
func get[T any](ctx context.Context, m *management, memory *fair.Account, path string) (value T, err error) {
	reply, err := m.client.Charging(memory).Get(ctx, m.key.prefix+"/api/"+path, "application/json")
	// RabbitMQ answers 406 to a path outside its API.
	status, _ := errors.AsType[connect.StatusError](err)
	if status.Code == http.StatusNotFound || status.Code == http.StatusNotAcceptable {
		status.Fix = "check that rabbitmqManagementURL leads to the same broker, and that it ends before /api " +
			"with no virtual host"
		return value, status
	}
	if err != nil {
		return value, managementKeys.WithTimeoutFix(err)
	}
	if json.Unmarshal(reply.Body, &value) != nil {
		return value, errNotManagement
	}
	return value, nil
}

// explain says which server an error is from.
func (m *management) explain(err error) string {
	return "RabbitMQ's management API at " + m.key.address.String() + ": " + err.Error()
}

// segment writes a name into a path. url.PathEscape would leave a plus sign, which RabbitMQ may read as a space.
func segment(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// object decodes a JSON object, which RabbitMQ writes as [] when it is empty.
type object[T any] struct{ fields T }

func (o *object[T]) UnmarshalJSON(text []byte) error {
	if bytes.Equal(text, []byte("[]")) {
		return nil
	}
	return json.Unmarshal(text, &o.fields)
}
