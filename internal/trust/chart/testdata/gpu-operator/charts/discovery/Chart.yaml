apiVersion: v2
name: discovery
version: 1.0.0
