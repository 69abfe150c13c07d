# The chart that holds a component's manifests. A bundle names it and fills its templates/.
apiVersion: v2
name: manifests
description: Plain objects written by trainstack
type: application
version: 0.1.0
