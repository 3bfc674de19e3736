<PAMDataset>
  <PAMRasterBand band="1">
    <CategoryNames>
      <Category />
      <Category>forest</Category>
      <Category>R&amp;D &lt;plot&gt;</Category>
      <Category>water</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
