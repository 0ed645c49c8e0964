BornTreeOutlierDetector = None
