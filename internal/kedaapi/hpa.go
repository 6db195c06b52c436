package kedaapi

// DefaultDownWindowSeconds is how long an HPA waits before it scales down, unless its behavior says otherwise.
const DefaultDownWindowSeconds = 300
