manager: {replicas: 1}
