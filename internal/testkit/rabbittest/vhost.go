package rabbittest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Vhost is one test's virtual host, in which guest may do anything.
type Vhost struct {
	*Server
	Name string
	t    testing.TB
}

// Vhost creates a virtual host until the test ends. Its name is random, and ends with the suffix.
func (s *Server) Vhost(t testing.TB, suffix string) *Vhost {
	t.Helper()
	v := &Vhost{Server: s, Name: rand.Text() + suffix, t: t}
	must(t, s.call(http.MethodPut, "vhosts/"+escape(v.Name), "{}", nil))
	t.Cleanup(func() { _ = s.call(http.MethodDelete, "vhosts/"+escape(v.Name), "", nil) })
	return v
}

// URL has no user, which clients take for guest.
func (v *Vhost) URL() string { return v.URLAt(v.AMQP) }

// URLAt is URL for another way to the server, such as a proxy.
func (v *Vhost) URLAt(address string) string { return "amqp://" + address + "/" + escape(v.Name) }

// Rights are a user's tags and permissions. An empty pattern allows nothing.
type Rights struct{ Tags, Configure, Write, Read string }

// Queues matches the names that tests give their queues. From RabbitMQ 4.2.6 on, a user needs a right on a queue to
// count its messages.
const Queues = `^(jobs(-\d+)?|gpu|mail)$`

// CeleryRights are those that the manual gives for the celery layout.
var CeleryRights = Rights{
	Tags: "management", Configure: Queues + `|^celeryev($|\.inferscale\.)`, Write: `^celeryev\.inferscale\.`,
	Read: `^celeryev($|\.inferscale\.)`,
}

// AddUser creates a user of this virtual host alone, and returns its name.
func (v *Vhost) AddUser(password string, rights Rights) (name string) {
	v.t.Helper()
	name = rand.Text()
	user := fmt.Sprintf(`{"password": %q, "tags": %q}`, password, rights.Tags)
	must(v.t, v.call(http.MethodPut, "users/"+name, user, nil))
	patterns := fmt.Sprintf(`{"configure": %q, "write": %q, "read": %q}`, rights.Configure, rights.Write, rights.Read)
	must(v.t, v.call(http.MethodPut, "permissions/"+escape(v.Name)+"/"+name, patterns, nil))
	return name
}

// Get decodes the management API's reply about something in the virtual host, as in Get("queues", "jobs", ...).
func (v *Vhost) Get(kind, name string, into any) error {
	return v.call(http.MethodGet, kind+"/"+escape(v.Name)+"/"+escape(name), "", into)
}

// Connections counts the virtual host's connections of one user, as of a few seconds ago.
func (v *Vhost) Connections(user string) (count int, err error) {
	var connections []struct{ User string }
	err = v.call(http.MethodGet, "vhosts/"+escape(v.Name)+"/connections", "", &connections)
	for _, connection := range connections {
		if connection.User == user {
			count++
		}
	}
	return count, err
}

// Client is a connection with one channel, whose methods end the test if they fail.
type Client struct {
	*amqp.Channel
	Connection *amqp.Connection
	t          testing.TB
}

// Connect logs in as guest from a loopback address, such as a pod's, until the test ends.
func (v *Vhost) Connect(from string) *Client {
	v.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	connection, err := amqp.DialConfig(v.URL(), amqp.Config{Dial: dialer.Dial, Heartbeat: time.Minute})
	must(v.t, err)
	v.t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	must(v.t, err)
	must(v.t, channel.Confirm(false))
	return &Client{Channel: channel, Connection: connection, t: v.t}
}

// Declare creates a durable queue of a type, such as "classic" or "quorum".
func (c *Client) Declare(queue, kind string) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: kind})
	must(c.t, err)
}

// Send returns once the queue has that many more persistent messages.
func (c *Client) Send(queue string, count int) {
	c.t.Helper()
	var confirmations []*amqp.DeferredConfirmation
	for range count {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent}
		confirmation, err := c.PublishWithDeferredConfirm("", queue, false, false, message)
		must(c.t, err)
		confirmations = append(confirmations, confirmation)
	}
	for _, confirmation := range confirmations {
		if !confirmation.Wait() {
			c.t.Fatal("the broker refused a message")
		}
	}
}

// Work starts a consumer that holds up to prefetch messages until they are acknowledged.
func (c *Client) Work(queue string, prefetch int) <-chan amqp.Delivery {
	c.t.Helper()
	must(c.t, c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, "", false, false, false, false, nil)
	must(c.t, err)
	return deliveries
}

// call asks the management API as guest.
func (s *Server) call(method, path, body string, into any) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	address := "http://guest:guest@" + s.Management + "/api/" + path
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s %s: %s %s", method, path, response.Status, reason)
	}
	if into == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(into)
}

func escape(name string) string { return url.PathEscape(name) }
